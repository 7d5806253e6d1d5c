// Usage: run hazards|memory [TARGET] < CODE_OBJECT
// Prints a line for each thing that LLVM's hazard passes, or its pass for memory waits, add: function,
// addition, next instruction, its address.
#include "memory_mir.h"
#include "memory_waits.h"
#include <llvm/CodeGen/MachineFunctionPass.h>
#include <llvm/CodeGen/MachineModuleInfo.h>
#include <llvm/CodeGen/Passes.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/InitializePasses.h>
#include <llvm/PassInfo.h>
#include <llvm/PassRegistry.h>
#include <llvm/Support/MemoryBuffer.h>

extern "C" {
void LLVMInitializeAMDGPUTargetInfo();
void LLVMInitializeAMDGPUTargetMC();
void LLVMInitializeAMDGPUTarget();
void LLVMInitializeAMDGPUDisassembler();
}

// In the order of LLVM's own pipeline. The second does nothing before gfx12.
constexpr const char *HAZARD_PASSES[] = {"post-RA-hazard-rec", "amdgpu-wait-sgpr-hazards"};
constexpr const char *MEMORY_PASSES[] = {"si-insert-waitcnts"};

struct Step : MachineFunctionPass {
    static inline char ID;
    std::function<void(MachineFunction &)> action;

    explicit Step(decltype(action) action) : MachineFunctionPass(ID), action(std::move(action)) {}

    bool runOnMachineFunction(MachineFunction &function) override {
        action(function);
        return true;
    }
};

std::unique_ptr<TargetMachine> targetMachine(const Subtarget &subtarget) {
    Triple triple("amdgcn-amd-amdhsa");
    std::string error;
    const Target *target = TargetRegistry::lookupTarget(triple, error);
    if (!std::unique_ptr<MCSubtargetInfo>(target->createMCSubtargetInfo(triple, "", ""))
             ->isCPUStringValid(subtarget.processor))
        refuse("LLVM does not know the processor '" + subtarget.processor + "'");
    return std::unique_ptr<TargetMachine>(
        target->createTargetMachine(triple, subtarget.processor, subtarget.features, {}, std::nullopt));
}

// The calling convention matters: a called function cannot know which SGPRs the VALU has read.
Function *declare(const Routine &routine, Module &module) {
    LLVMContext &context = module.getContext();
    auto *type = FunctionType::get(Type::getVoidTy(context), false);
    Function *function = Function::Create(type, Function::ExternalLinkage, routine.name, module);
    function->setCallingConv(routine.isKernel ? CallingConv::AMDGPU_KERNEL : CallingConv::C);
    new UnreachableInst(context, BasicBlock::Create(context, "", function));
    return function;
}

void judge(const Image &image, StringRef target, unsigned waveSize, bool isAboutMemory) {
    LLVMContext context;
    Module module("", context);
    Subtarget subtarget(target, waveSize);
    subtarget.features += isAboutMemory ? HALVES_APART : "";
    auto machine = targetMachine(subtarget);
    bool countsWaitStates = !isAboutMemory && !machine->getMCSubtargetInfo()->checkFeatures("+gfx10-insts");
    DenseMap<const Function *, const Routine *> routines;
    for (auto &[address, routine] : image.routines)
        if (routine.waveSize == waveSize && !routine.code.empty())
            for (int copy = 0; copy < (countsWaitStates ? 2 : 1); ++copy)
                routines[declare(routine, module)] = &routine;
    module.setTargetTriple(machine->getTargetTriple());
    module.setDataLayout(machine->createDataLayout());
    Decoder decoder(*machine, {image.target, waveSize});
    Opcodes opcodes(*machine->getMCInstrInfo());
    MirWriter writer(opcodes, *machine->getMCRegisterInfo());
    const Routine *routine = nullptr;
    std::vector<Decoded> code;
    bool isSecondCopy;
    std::set<size_t> reported;
    std::optional<MemoryWaits> present;

    legacy::PassManager passes;
    passes.add(new MachineModuleInfoWrapperPass(machine.get()));
    passes.add(new Step([&](MachineFunction &function) {
        const Routine *previous = std::exchange(routine, routines.at(&function.getFunction()));
        isSecondCopy = routine == previous;
        if (!isSecondCopy) {
            code = decoder.decode(*routine);
            reported.clear();
        }
        writer.write(function, code, Flow(image, *routine, code, opcodes), waveSize);
        if (isSecondCopy)
            reversePredecessors(function);
        if (isAboutMemory) {
            prepareForMemoryWaits(function, opcodes);
            present.emplace(function);
        }
    }));
    for (const char *name : isAboutMemory ? ArrayRef(MEMORY_PASSES) : ArrayRef(HAZARD_PASSES))
        passes.add(PassRegistry::getPassRegistry()->getPassInfo(StringRef(name))->createPass());
    passes.add(new Step([&](MachineFunction &function) {
        auto findings = isAboutMemory ? MemoryWaits(function).stricterThan(*present)
                                      : Comparison(function, code, opcodes).findings;
        for (auto &[inserted, before] : findings)
            if (reported.insert(before).second || !isSecondCopy)
                outs() << routine->name << "\t" << inserted << "\t" << decoder.text(code[before]) << "\t"
                       << code[before].address << "\n";
    }));
    passes.add(createFreeMachineFunctionPass());
    passes.run(module);
}

int main(int count, char **arguments) {
    LLVMInitializeAMDGPUTargetInfo();
    LLVMInitializeAMDGPUTargetMC();
    LLVMInitializeAMDGPUTarget();
    LLVMInitializeAMDGPUDisassembler();
    initializeCodeGen(*PassRegistry::getPassRegistry());
    auto bytes = required(errorOrToExpected(MemoryBuffer::getSTDIN()));
    Image image(*bytes);
    for (unsigned waveSize : image.waveSizes)
        judge(image, count > 2 ? arguments[2] : image.target, waveSize, StringRef(arguments[1]) == "memory");
}
