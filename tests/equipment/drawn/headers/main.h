// Runs the kernel on the CPU. Usage: kernel forwards|backwards < INPUTS_ARGUMENTS_OUTPUT > OUTPUT
#ifndef __HIP_DEVICE_COMPILE__
#include <stdio.h>
#include <ucontext.h>

static Inputs inputs;
static Arguments arguments;
static Output output;
static ucontext_t scheduler, contexts[GROUP_SIZE];
static char stacks[GROUP_SIZE][1 << 16];
static u32 finished;

static void barrier() { swapcontext(&contexts[item], &scheduler); }

static void run_item() {
    drawn(&inputs, &output, arguments);
    ++finished;
}

// False if the work-items did not all pass the same number of barriers.
static bool run_group(bool is_backwards) {
    for (u32 each = 0; each < GROUP_SIZE; ++each) {
        getcontext(&contexts[each]);
        contexts[each].uc_stack = {stacks[each], 0, sizeof stacks[each]};
        contexts[each].uc_link = &scheduler;
        makecontext(&contexts[each], run_item, 0);
    }
    for (finished = 0; !finished;)
        for (u32 turn = 0; turn < GROUP_SIZE; ++turn) {
            item = is_backwards ? GROUP_SIZE - 1 - turn : turn;
            swapcontext(&scheduler, &contexts[item]);
        }
    return finished == GROUP_SIZE;
}

template <class T> static bool read_into(T &value) { return fread(&value, sizeof value, 1, stdin); }

int main(int, char **words) {
    bool is_backwards = words[1][0] == 'b';
    if (!read_into(inputs) || !read_into(arguments) || !read_into(output))
        return 1;
    for (u32 turn = 0; turn < GROUPS; ++turn) {
        group = is_backwards ? GROUPS - 1 - turn : turn;
        if (!run_group(is_backwards))
            return 2;
    }
    return !fwrite(&output, sizeof output, 1, stdout);
}
#endif
