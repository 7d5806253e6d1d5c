// How the runner gives up. Code is never judged in part.
#pragma once

#include <llvm/ADT/Twine.h>
#include <llvm/Support/Error.h>
#include <llvm/Support/raw_ostream.h>

using namespace llvm;

constexpr int INEXPRESSIBLE = 3; // The exit status.

[[noreturn]] inline void refuse(const Twine &reason) {
    errs() << reason << "\n";
    std::_Exit(INEXPRESSIBLE);
}

template <typename Value> Value required(Expected<Value> result) {
    if (!result)
        refuse(toString(result.takeError()));
    return std::move(*result);
}
