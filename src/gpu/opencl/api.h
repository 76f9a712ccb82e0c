// The parts of OpenCL 1.2 and CLBlast that are used.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "core/library.h"

namespace rushlight::gpu::opencl {

using Handle = void*;  // a platform, device, context, queue, buffer, program, kernel or event
using Status = int32_t;
using Unused = void*;  // a callback, always null

#define RUSHLIGHT_OPENCL_CONSTANTS(X)                          \
  X(kAllocationFailure, CL_MEM_OBJECT_ALLOCATION_FAILURE, -4)  \
  X(kOutOfResources, CL_OUT_OF_RESOURCES, -5)                  \
  X(kOutOfHostMemory, CL_OUT_OF_HOST_MEMORY, -6)               \
  X(kInvalidBufferSize, CL_INVALID_BUFFER_SIZE, -61)           \
  X(kPlatformName, CL_PLATFORM_NAME, 0x902)                    \
  X(kTypeCpu, CL_DEVICE_TYPE_CPU, 2)                           \
  X(kTypeGpu, CL_DEVICE_TYPE_GPU, 4)                           \
  X(kTypeAccelerator, CL_DEVICE_TYPE_ACCELERATOR, 8)           \
  X(kDeviceType, CL_DEVICE_TYPE, 0x1000)                       \
  X(kComputeUnits, CL_DEVICE_MAX_COMPUTE_UNITS, 0x1002)        \
  X(kLargestGroup, CL_DEVICE_MAX_WORK_GROUP_SIZE, 0x1004)      \
  X(kLargestBuffer, CL_DEVICE_MAX_MEM_ALLOC_SIZE, 0x1010)      \
  X(kFloatFeatures, CL_DEVICE_SINGLE_FP_CONFIG, 0x101B)        \
  X(kMemorySize, CL_DEVICE_GLOBAL_MEM_SIZE, 0x101F)            \
  X(kHasCompiler, CL_DEVICE_COMPILER_AVAILABLE, 0x1028)        \
  X(kDeviceName, CL_DEVICE_NAME, 0x102B)                       \
  X(kDriverVersion, CL_DRIVER_VERSION, 0x102D)                 \
  X(kDeviceVersion, CL_DEVICE_VERSION, 0x102F)                 \
  X(kExtensions, CL_DEVICE_EXTENSIONS, 0x1030)                 \
  X(kRoundsDivision, CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, 128) \
  X(kReadWrite, CL_MEM_READ_WRITE, 1)                          \
  X(kCopyFromHost, CL_MEM_COPY_HOST_PTR, 32)                   \
  X(kBinarySizes, CL_PROGRAM_BINARY_SIZES, 0x1165)             \
  X(kBinaries, CL_PROGRAM_BINARIES, 0x1166)                    \
  X(kBuildLog, CL_PROGRAM_BUILD_LOG, 0x1183)

#define RUSHLIGHT_OPENCL_FUNCTIONS(X)                                                              \
  X(clGetPlatformIDs, Status(uint32_t, Handle*, uint32_t*))                                        \
  X(clGetPlatformInfo, Status(Handle, uint32_t, size_t, void*, size_t*))                           \
  X(clGetDeviceIDs, Status(Handle, uint64_t, uint32_t, Handle*, uint32_t*))                        \
  X(clGetDeviceInfo, Status(Handle, uint32_t, size_t, void*, size_t*))                             \
  X(clCreateContext, Handle(const intptr_t*, uint32_t, const Handle*, Unused, void*, Status*))     \
  X(clCreateCommandQueue, Handle(Handle, Handle, uint64_t, Status*))                               \
  X(clCreateBuffer, Handle(Handle, uint64_t, size_t, void*, Status*))                              \
  X(clReleaseMemObject, Status(Handle))                                                            \
  X(clCreateProgramWithSource, Handle(Handle, uint32_t, const char**, const size_t*, Status*))     \
  X(clCreateProgramWithBinary, Handle(Handle, uint32_t, const Handle*, const size_t*,              \
                                      const unsigned char**, Status*, Status*))                    \
  X(clBuildProgram, Status(Handle, uint32_t, const Handle*, const char*, Unused, void*))           \
  X(clGetProgramInfo, Status(Handle, uint32_t, size_t, void*, size_t*))                            \
  X(clGetProgramBuildInfo, Status(Handle, Handle, uint32_t, size_t, void*, size_t*))               \
  X(clReleaseProgram, Status(Handle))                                                              \
  X(clCreateKernel, Handle(Handle, const char*, Status*))                                          \
  X(clSetKernelArg, Status(Handle, uint32_t, size_t, const void*))                                 \
  X(clEnqueueNDRangeKernel, Status(Handle, Handle, uint32_t, const size_t*, const size_t*,         \
                                   const size_t*, uint32_t, const Handle*, Handle*))               \
  X(clEnqueueReadBuffer,                                                                           \
    Status(Handle, Handle, uint32_t, size_t, size_t, void*, uint32_t, const Handle*, Handle*))     \
  X(clEnqueueWriteBuffer, Status(Handle, Handle, uint32_t, size_t, size_t, const void*, uint32_t,  \
                                 const Handle*, Handle*))                                          \
  X(clEnqueueCopyBuffer,                                                                           \
    Status(Handle, Handle, Handle, size_t, size_t, size_t, uint32_t, const Handle*, Handle*))      \
  X(clEnqueueFillBuffer,                                                                           \
    Status(Handle, Handle, const void*, size_t, size_t, size_t, uint32_t, const Handle*, Handle*)) \
  X(clWaitForEvents, Status(uint32_t, const Handle*))                                              \
  X(clReleaseEvent, Status(Handle))                                                                \
  X(clFlush, Status(Handle))                                                                       \
  X(clFinish, Status(Handle))

template <class Number>
using Gemm = Status(int layout, int a_transposed, int b_transposed, size_t m, size_t n, size_t k,
                    Number alpha, Handle a, size_t, size_t, Handle b, size_t, size_t, Number beta,
                    Handle c, size_t, size_t, Handle* queue, Handle* event);
template <class Number>
using BatchedGemm = Status(int layout, int a_transposed, int b_transposed, size_t m, size_t n,
                           size_t k, Number alpha, Handle a, size_t, size_t, size_t, Handle b,
                           size_t, size_t, size_t, Number beta, Handle c, size_t, size_t, size_t,
                           size_t batch, Handle* queue, Handle* event);

#define RUSHLIGHT_CLBLAST_CONSTANTS(X)        \
  X(kColumnMajor, CLBlastLayoutColMajor, 102) \
  X(kAsItIs, CLBlastTransposeNo, 111)         \
  X(kTransposed, CLBlastTransposeYes, 112)

#define RUSHLIGHT_CLBLAST_FUNCTIONS(X)              \
  X(CLBlastSgemm, Gemm<float>)                      \
  X(CLBlastDgemm, Gemm<double>)                     \
  X(CLBlastSgemmStridedBatched, BatchedGemm<float>) \
  X(CLBlastDgemmStridedBatched, BatchedGemm<double>)

RUSHLIGHT_OPENCL_CONSTANTS(RUSHLIGHT_API_CONSTANT)
RUSHLIGHT_CLBLAST_CONSTANTS(RUSHLIGHT_API_CONSTANT)

struct Api {
  Library library{"libOpenCL.so.1"};
  RUSHLIGHT_OPENCL_FUNCTIONS(RUSHLIGHT_API_FUNCTION)
};

struct BlasApi {
  Library library{"libclblast.so.1"};
  RUSHLIGHT_CLBLAST_FUNCTIONS(RUSHLIGHT_API_FUNCTION)
};

}  // namespace rushlight::gpu::opencl
