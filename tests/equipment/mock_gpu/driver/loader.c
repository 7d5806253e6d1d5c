// Watches the runtime load code objects, changing nothing, so that a dispatch can be traced to its kernel.
#include "mock.h"

#include <hsa/hsa.h>
#include <hsa/hsa_ven_amd_loader.h>

static uint64_t attribute(hsa_loaded_code_object_t loaded, hsa_ven_amd_loader_loaded_code_object_info_t name) {
    hsa_ven_amd_loader_1_01_pfn_t loader;
    uint64_t value;
    if (NEXT(hsa_system_get_major_extension_table)(HSA_EXTENSION_AMD_LOADER, 1, sizeof loader, &loader) ||
        loader.hsa_ven_amd_loader_loaded_code_object_get_info(loaded, name, &value))
        fail("the loader does not describe a code object");
    return value;
}

EXPORT hsa_status_t hsa_executable_load_agent_code_object(hsa_executable_t executable, hsa_agent_t agent,
                                                          hsa_code_object_reader_t reader, const char *options,
                                                          hsa_loaded_code_object_t *result) {
    hsa_loaded_code_object_t loaded;
    hsa_status_t status = NEXT(hsa_executable_load_agent_code_object)(executable, agent, reader, options, &loaded);
    if (status != HSA_STATUS_SUCCESS)
        return status;
    report((struct message){
        LOADED,
        attribute(loaded, HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_MEMORY_BASE),
        attribute(loaded, HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_MEMORY_SIZE),
        attribute(loaded, HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_DELTA),
    });
    if (result)
        *result = loaded;
    return status;
}
