// Prints each AMD processor that LLVM knows, followed by its subtarget features.
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/raw_ostream.h>

using namespace llvm;

extern "C" void LLVMInitializeAMDGPUTargetInfo();
extern "C" void LLVMInitializeAMDGPUTargetMC();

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
        for (const SubtargetFeatureKV &feature : describe(processor.Key)->getEnabledProcessorFeatures())
            outs() << " " << feature.Key;
        outs() << "\n";
    }
}
