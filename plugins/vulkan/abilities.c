/* Asks a device for its optional features. They are all reached as extensions of Vulkan 1.1,
 * but the matrices' reductions need Vulkan 1.3, for SPIR-V 1.6. */
#include "device.h"

#include <stdlib.h>
#include <string.h>

#define TYPE(name) VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##name

/* The kit's reductions have workgroups of at least the first, and its tiles at most the second. */
enum { WIDEST_SUBGROUP = 64, LARGEST_GROUP = 512, MOST_EXTENSIONS = 12 };

struct survey {
    VkExtensionProperties *offered;
    uint32_t offered_count;
    const char *enabled[MOST_EXTENSIONS];
    uint32_t enabled_count;

    VkPhysicalDeviceFeatures2 features;
    VkPhysicalDevice16BitStorageFeatures storage16;
    VkPhysicalDevice8BitStorageFeatures storage8;
    VkPhysicalDeviceShaderFloat16Int8Features narrow;
    VkPhysicalDeviceSubgroupSizeControlFeaturesEXT sizing;
    VkPhysicalDeviceVulkanMemoryModelFeatures memory_model;
#ifdef HAVE_COOPERATIVE_MATRIX
    VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrix;
#endif
#ifdef HAVE_MATRIX_REDUCTIONS
    VkPhysicalDeviceCooperativeMatrix2FeaturesNV reductions;
    VkPhysicalDeviceMaintenance4Features local_size; /* as SPIR-V 1.6 gives it */
#endif

    VkPhysicalDeviceProperties2 properties;
    VkPhysicalDeviceMaintenance3Properties maintenance;
    VkPhysicalDeviceSubgroupProperties subgroup;
    VkPhysicalDeviceSubgroupSizeControlPropertiesEXT sizes;
    VkPhysicalDeviceFloatControlsProperties floats;
    VkPhysicalDeviceShaderSMBuiltinsPropertiesNV multiprocessors;
    VkPhysicalDeviceShaderCorePropertiesAMD cores;
};

static bool offers(const struct survey *survey, const char *extension)
{
    for (uint32_t i = 0; i < survey->offered_count; i++)
        if (strcmp(survey->offered[i].extensionName, extension) == 0)
            return true;
    return false;
}

static bool enable(struct survey *survey, const char *extension)
{
    const bool offered = offers(survey, extension);

    if (offered)
        survey->enabled[survey->enabled_count++] = extension;
    return offered;
}

static void chain(void **first, void *member, VkStructureType type)
{
    const VkBaseOutStructure header = {type, *first};

    memcpy(member, &header, sizeof header);
    *first = member;
}

static void ask(const struct vulkan_device *device, struct survey *survey)
{
    void **features = &survey->features.pNext;
    void **properties = &survey->properties.pNext;

    survey->features.sType = TYPE(FEATURES_2);
    survey->properties.sType = TYPE(PROPERTIES_2);
    chain(features, &survey->storage16, TYPE(16BIT_STORAGE_FEATURES));
    chain(properties, &survey->subgroup, TYPE(SUBGROUP_PROPERTIES));
    chain(properties, &survey->maintenance, TYPE(MAINTENANCE_3_PROPERTIES));
    enable(survey, "VK_KHR_portability_subset");
    if (enable(survey, VK_KHR_8BIT_STORAGE_EXTENSION_NAME))
        chain(features, &survey->storage8, TYPE(8BIT_STORAGE_FEATURES));
    if (enable(survey, VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME))
        chain(features, &survey->narrow, TYPE(SHADER_FLOAT16_INT8_FEATURES));
    if (enable(survey, VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME))
        chain(properties, &survey->floats, TYPE(FLOAT_CONTROLS_PROPERTIES));
    if (enable(survey, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME)) {
        chain(features, &survey->sizing, TYPE(SUBGROUP_SIZE_CONTROL_FEATURES_EXT));
        chain(properties, &survey->sizes, TYPE(SUBGROUP_SIZE_CONTROL_PROPERTIES_EXT));
    }
#ifdef HAVE_COOPERATIVE_MATRIX
    if (enable(survey, VK_KHR_VULKAN_MEMORY_MODEL_EXTENSION_NAME) &&
        enable(survey, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME)) {
        chain(features, &survey->memory_model, TYPE(VULKAN_MEMORY_MODEL_FEATURES));
        chain(features, &survey->matrix, TYPE(COOPERATIVE_MATRIX_FEATURES_KHR));
#ifdef HAVE_MATRIX_REDUCTIONS
        vkGetPhysicalDeviceProperties(device->physical, &survey->properties.properties);
        if (survey->properties.properties.apiVersion >= VK_API_VERSION_1_3 &&
            enable(survey, VK_NV_COOPERATIVE_MATRIX_2_EXTENSION_NAME)) {
            chain(features, &survey->reductions, TYPE(COOPERATIVE_MATRIX_2_FEATURES_NV));
            chain(features, &survey->local_size, TYPE(MAINTENANCE_4_FEATURES));
        }
#endif
    }
#endif
    if (offers(survey, VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME))
        chain(properties, &survey->multiprocessors, TYPE(SHADER_SM_BUILTINS_PROPERTIES_NV));
    if (offers(survey, VK_AMD_SHADER_CORE_PROPERTIES_EXTENSION_NAME))
        chain(properties, &survey->cores, TYPE(SHADER_CORE_PROPERTIES_AMD));
    vkGetPhysicalDeviceFeatures2(device->physical, &survey->features);
    vkGetPhysicalDeviceProperties2(device->physical, &survey->properties);
}

static struct vulkan_abilities abilities_of(const struct survey *survey)
{
    const VkPhysicalDeviceFeatures *core = &survey->features.features;
    const VkPhysicalDeviceFloatControlsProperties *floats = &survey->floats;

    return (struct vulkan_abilities){
        .int64 = core->shaderInt64,
        .f64 = core->shaderInt64 && core->shaderFloat64,
        .storage8 = survey->storage8.storageBuffer8BitAccess,
        .storage16 = survey->storage16.storageBuffer16BitAccess,
        .keeps_specials = floats->shaderSignedZeroInfNanPreserveFloat32,
        .rounds_f16 =
            survey->narrow.shaderFloat16 && floats->shaderRoundingModeRTEFloat16 &&
            floats->shaderDenormPreserveFloat16 && floats->shaderSignedZeroInfNanPreserveFloat16 &&
            floats->roundingModeIndependence == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL &&
            floats->denormBehaviorIndependence == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL,
        .sets_subgroup_size =
            survey->sizing.subgroupSizeControl &&
            survey->sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT,
    };
}

/* Lanes can exchange values only where a kernel is sure of full subgroups of one size. */
static int64_t subgroup_size_of(const struct survey *survey, bool can_set)
{
    const VkPhysicalDeviceSubgroupSizeControlPropertiesEXT *sizes = &survey->sizes;
    const uint32_t usual = survey->subgroup.subgroupSize;

    if (!survey->sizing.computeFullSubgroups ||
        !(survey->subgroup.supportedStages & VK_SHADER_STAGE_COMPUTE_BIT) ||
        !(survey->subgroup.supportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT))
        return 1;
    if (usual <= WIDEST_SUBGROUP && (can_set || sizes->minSubgroupSize == sizes->maxSubgroupSize))
        return usual;
    return can_set && sizes->minSubgroupSize <= WIDEST_SUBGROUP ? WIDEST_SUBGROUP : 1;
}

/* Core Vulkan does not count them, so without an extension this is a guess by the device's type. */
static int64_t compute_units_of(const struct survey *survey)
{
    const VkPhysicalDeviceShaderCorePropertiesAMD *cores = &survey->cores;
    const int64_t counted = survey->multiprocessors.shaderSMCount +
                            (int64_t)cores->shaderEngineCount * cores->shaderArraysPerEngineCount *
                                cores->computeUnitsPerShaderArray;

    if (counted)
        return counted;
    return survey->properties.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? 32
                                                                                            : 8;
}

static int64_t smaller(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static struct kit_dialect dialect_of(const struct survey *survey,
                                     const struct vulkan_abilities *abilities)
{
    const VkPhysicalDeviceLimits *limits = &survey->properties.properties.limits;
    struct kit_dialect dialect = {
        .max_group_size = smaller(LARGEST_GROUP, smaller(limits->maxComputeWorkGroupInvocations,
                                                         limits->maxComputeWorkGroupSize[0])),
        .max_shared_bytes = limits->maxComputeSharedMemorySize,
        .subgroup_size = subgroup_size_of(survey, abilities->sets_subgroup_size),
        .compute_units = compute_units_of(survey),
        .software = survey->properties.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU,
        .paired_integers = !abilities->int64,
    };

    if (dialect.subgroup_size > 1 && abilities->sets_subgroup_size)
        dialect.max_group_size =
            smaller(dialect.max_group_size,
                    dialect.subgroup_size * survey->sizes.maxComputeWorkgroupSubgroups);
    return dialect;
}

#ifdef HAVE_COOPERATIVE_MATRIX
static bool suits(const VkCooperativeMatrixPropertiesKHR *shape)
{
    const uint32_t sides[] = {shape->MSize, shape->NSize, shape->KSize};

    for (size_t i = 0; i < 3; i++)
        if (sides[i] != 8 && sides[i] != 16)
            return false;
    return shape->AType == VK_COMPONENT_TYPE_FLOAT16_KHR && shape->BType == shape->AType &&
           shape->CType == VK_COMPONENT_TYPE_FLOAT32_KHR && shape->ResultType == shape->CType &&
           shape->scope == VK_SCOPE_SUBGROUP_KHR && !shape->saturatingAccumulation;
}

/* Takes the largest product of f16 that sums in f32. */
static shunt_status choose_matrix(struct vulkan_device *device, const struct survey *survey)
{
    struct kit_dialect *dialect = &device->compiler.dialect;
    const PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR list_shapes =
        (PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR)vkGetInstanceProcAddr(
            device->instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
    uint32_t count;

    if (!list_shapes || !survey->matrix.cooperativeMatrix ||
        !survey->memory_model.vulkanMemoryModel || !survey->narrow.shaderFloat16 ||
        dialect->subgroup_size != survey->subgroup.subgroupSize || dialect->subgroup_size == 1)
        return SHUNT_OK;
    TRY(VULKAN(list_shapes, device->physical, &count, NULL));

    VkCooperativeMatrixPropertiesKHR *shapes = calloc(count + 1, sizeof *shapes);

    if (!shapes)
        return vulkan_out_of_memory();
    for (uint32_t i = 0; i < count; i++)
        shapes[i].sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR;

    const shunt_status status = VULKAN(list_shapes, device->physical, &count, shapes);

    for (uint32_t i = 0; i < count && status == SHUNT_OK; i++)
        if (suits(&shapes[i]) &&
            (int64_t)shapes[i].MSize * shapes[i].NSize * shapes[i].KSize >
                dialect->matrix.rows * dialect->matrix.columns * dialect->matrix.depth) {
            dialect->matrix.rows = shapes[i].MSize;
            dialect->matrix.columns = shapes[i].NSize;
            dialect->matrix.depth = shapes[i].KSize;
        }
    free(shapes);
#ifdef HAVE_MATRIX_REDUCTIONS
    dialect->matrix.reduces = dialect->matrix.rows &&
                              survey->reductions.cooperativeMatrixReductions &&
                              survey->reductions.cooperativeMatrixConversions &&
                              survey->reductions.cooperativeMatrixPerElementOperations;
#endif
    return status;
}
#else
static shunt_status choose_matrix(struct vulkan_device *device, const struct survey *survey)
{
    (void)device;
    (void)survey;
    return SHUNT_OK;
}
#endif

static shunt_status create(struct vulkan_device *device, struct survey *survey)
{
    const float priority = 1;
    const VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                           .queueFamilyIndex = device->queue_family,
                                           .queueCount = 1,
                                           .pQueuePriorities = &priority};
    const VkDeviceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                     .pNext = &survey->features,
                                     .queueCreateInfoCount = 1,
                                     .pQueueCreateInfos = &queue,
                                     .enabledExtensionCount = survey->enabled_count,
                                     .ppEnabledExtensionNames = survey->enabled};

    /* Bounds checks would slow every kernel. */
    survey->features.features = (VkPhysicalDeviceFeatures){.shaderInt64 = device->abilities.int64,
                                                           .shaderFloat64 = device->abilities.f64};
#ifdef HAVE_COOPERATIVE_MATRIX
    survey->matrix.cooperativeMatrixRobustBufferAccess = VK_FALSE;
#endif

    VkDevice handle;

    TRY(VULKAN(vkCreateDevice, device->physical, &info, NULL, &handle));
    device->handle = handle;
    return SHUNT_OK;
}

static shunt_status study(struct vulkan_device *device, struct survey *survey)
{
    uint32_t count;

    TRY(VULKAN(vkEnumerateDeviceExtensionProperties, device->physical, NULL, &count, NULL));
    survey->offered = calloc(count + 1, sizeof *survey->offered);
    if (!survey->offered)
        return vulkan_out_of_memory();
    TRY(VULKAN(vkEnumerateDeviceExtensionProperties, device->physical, NULL, &count,
               survey->offered));
    survey->offered_count = count;
    ask(device, survey);
    device->properties = survey->properties.properties;
    device->max_allocation_bytes = survey->maintenance.maxMemoryAllocationSize;
    device->abilities = abilities_of(survey);
    device->compiler.dialect = dialect_of(survey, &device->abilities);
    return choose_matrix(device, survey);
}

const char *vulkan_describe_matrices(VkInstance instance, VkPhysicalDevice physical)
{
    struct vulkan_device device = {.instance = instance, .physical = physical};
    struct survey survey = {0};
    const shunt_status status = study(&device, &survey);

    free(survey.offered);
    if (status != SHUNT_OK || device.compiler.dialect.matrix.rows == 0)
        return "";
    return device.compiler.dialect.matrix.reduces ? ", cooperative matrices with reductions"
                                                  : ", cooperative matrices";
}

shunt_status vulkan_negotiate(struct vulkan_device *device)
{
    struct survey survey = {0};
    shunt_status status = study(device, &survey);

    if (status == SHUNT_OK)
        status = create(device, &survey);
    free(survey.offered);
    return status;
}
