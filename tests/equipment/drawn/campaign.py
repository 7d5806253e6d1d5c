"""Judges many cases, in processes of their own: LLVM may abort the one that translates."""

import itertools
import multiprocessing
import queue
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace

from tests.equipment.drawn.cases import draw_case
from tests.equipment.drawn.judging import Outcome, Verdict


def _cases(seed, numbers, count):
    """Just enough for `count` translations."""
    while count > 0:
        case = draw_case(seed, next(numbers))
        yield replace(case, destinations=case.destinations[:count])
        count -= len(case.destinations)


def _worker():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def outcomes(seed, count, jobs, judge):
    """Those of `count` translations, in order. A source that cannot be used is made up for by later ones."""
    idle, numbers = queue.SimpleQueue(), itertools.count()
    for _ in range(jobs):
        idle.put(_worker())

    def judge_apart(case):
        worker = idle.get()
        try:
            return worker.submit(judge, case).result()
        except Exception as error:
            worker.shutdown()
            worker = _worker()
            return [Outcome(case.number, None, str(case.build), {Verdict.CRASH: repr(error)})]
        finally:
            idle.put(worker)

    with ThreadPoolExecutor(jobs) as threads:
        fruitless_rounds = 0
        while count and fruitless_rounds < 5:  # More of them mean that the equipment is broken.
            before = count
            for results in threads.map(judge_apart, list(_cases(seed, numbers, count))):
                count -= sum(outcome.family is not None for outcome in results)
                yield from results
            fruitless_rounds = fruitless_rounds + 1 if count == before else 0
    for _ in range(jobs):
        idle.get().shutdown()
