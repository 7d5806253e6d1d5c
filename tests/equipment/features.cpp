// Prints each AMD processor that LLVM knows, followed by its subtarget features and by name=value for
// each of HELPERS, which features.py defines.
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/raw_ostream.h>

using namespace llvm;

extern "C" void LLVMInitializeAMDGPUTargetInfo();
extern "C" void LLVMInitializeAMDGPUTargetMC();

#define DECLARE(type, name, symbol) type name(const MCSubtargetInfo *) asm(symbol);
#define PRINT(type, name, symbol) outs() << " " #name "=" << name(subtarget.get());
HELPERS(DECLARE)

int main() {
    LLVMInitializeAMDGPUTargetInfo();
    LLVMInitializeAMDGPUTargetMC();
    Triple triple("amdgcn-amd-amdhsa");
    std::string error;
    const Target *target = TargetRegistry::lookupTarget(triple, error);
    auto describe = [&](StringRef processor) {
        return std::unique_ptr<MCSubtargetInfo>(target->createMCSubtargetInfo(triple, processor, ""));
    };
    auto any = describe("");
    for (const SubtargetSubTypeKV &processor : any->getAllProcessorDescriptions()) {
        outs() << processor.Key;
        auto subtarget = describe(processor.Key);
        for (const SubtargetFeatureKV &feature : subtarget->getEnabledProcessorFeatures())
            outs() << " " << feature.Key;
        HELPERS(PRINT)
        outs() << "\n";
    }
}
