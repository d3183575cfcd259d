// Calls the exported kernels as a C++ user would. Prints a line for each call, and writes results to files.
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <thread>
#include <vector>

#include "pad.h"
#include "pieces.h"
#include "power.h"
#include "scatter.h"

#define REQUIRE(condition) ((condition) ? (void)0 : (std::printf("failed: %s\n", #condition), std::exit(1)))

template <typename T, DLDataTypeCode code> struct Array {
    std::vector<int64_t> shape;
    std::vector<T> data;
    DLTensor tensor;

    Array(std::vector<int64_t> extents, const char *file = nullptr) : shape(extents) {
        size_t size = 1;
        for (int64_t extent : shape) size *= extent;
        data.resize(size);
        if (file) std::ifstream(file, std::ios::binary).read((char *)data.data(), size * sizeof(T));
        tensor = {data.data(), {kDLCPU, 0}, (int32_t)shape.size(), {code, 8 * sizeof(T), 1}, shape.data(), nullptr, 0};
    }
};
using Floats = Array<float, kDLFloat>;

static HybridCall call = {3, ""};

static void show(const char *label, HybridStatus status) { std::printf("%s=%d %s\n", label, status, call.message); }

static void save(const char *file, const void *data, size_t bytes) {
    std::ofstream(file, std::ios::binary).write((const char *)data, bytes);
}

static void padding() {
    Floats x({1, 2, 80, 600}, "x.bin"), out({1, 2, 82, 602}), small({1, 2, 80, 600});
    show("pad", hybrid_pad(&x.tensor, &out.tensor, &call));
    save("pad.bin", out.data.data(), 4 * out.data.size());
    show("small", hybrid_pad(&x.tensor, &small.tensor, &call));
    show("null", hybrid_pad(&x.tensor, nullptr, &call));
    REQUIRE(hybrid_pad(nullptr, nullptr, nullptr) == HYBRID_BAD_ARGUMENT);

    auto spoiled = [&](const char *label, auto spoil) {
        DLTensor tensor = x.tensor;
        spoil(tensor);
        show(label, hybrid_pad(&tensor, &out.tensor, &call));
    };
    int64_t negative[] = {1, 2, -80, 600}, huge[] = {1, 1LL << 40, 1LL << 40, 600}, empty[] = {0, 2, 80, 600};
    int64_t channels[] = {1, 1, 80, 600}, transposed[] = {96000, 48000, 1, 80};
    spoiled("rank", [](DLTensor &t) { t.ndim = 3; });
    spoiled("dtype", [](DLTensor &t) { t.dtype.bits = 64; });
    spoiled("device", [](DLTensor &t) { t.device.device_type = kDLCUDA; });
    spoiled("shape", [](DLTensor &t) { t.shape = nullptr; });
    spoiled("data", [](DLTensor &t) { t.data = nullptr; });
    spoiled("unaligned", [](DLTensor &t) { t.byte_offset = 2; });
    spoiled("negative", [&](DLTensor &t) { t.shape = negative; });
    spoiled("huge", [&](DLTensor &t) { t.shape = huge; });
    spoiled("channels", [&](DLTensor &t) { t.shape = channels; });
    spoiled("transposed", [&](DLTensor &t) { t.strides = transposed; });
    spoiled("empty", [&](DLTensor &t) { t.shape = empty, t.data = nullptr; });
}

static void scattering(bool forks) {
    Floats values({3000, 32}, "x.bin");
    Array<int32_t, kDLInt> index({3000}, "index.bin");
    auto run = [&](int threads) {
        HybridCall own = {threads, ""};
        DLManagedTensor *result;
        REQUIRE(hybrid_scatter(&values.tensor, &index.tensor, 100, &result, &own) == HYBRID_OK);
        const DLTensor &t = result->dl_tensor;
        REQUIRE(t.ndim == 2 && t.shape[0] == 100 && t.shape[1] == 32 && t.strides[0] == 32 && t.strides[1] == 1);
        REQUIRE(t.dtype.code == kDLFloat && t.dtype.bits == 32 && t.device.device_type == kDLCPU);
        std::vector<float> copy((float *)t.data, (float *)t.data + 3200);
        result->deleter(result);
        return copy;
    };
    const std::vector<float> first = run(3);
    save("scatter.bin", first.data(), 4 * first.size());
    std::vector<std::thread> callers;
    for (int threads = 0; threads < 4; threads++) callers.emplace_back([&, threads] { REQUIRE(run(threads) == first); });
    for (std::thread &caller : callers) caller.join();
    if (forks) {
        int status = 1;
        if (fork() == 0) alarm(100), _exit(run(3) != first);
        REQUIRE(wait(&status) > 0 && status == 0);
    }

    DLManagedTensor *result;
    show("no place", hybrid_scatter(&values.tensor, &index.tensor, 100, nullptr, &call));
    show("bad size", hybrid_scatter(&values.tensor, &index.tensor, -1, &result, &call));
    show("no memory", hybrid_scatter(&values.tensor, &index.tensor, 1LL << 50, &result, &call));
    index.data[2900] = 50;
    show("index", hybrid_scatter(&values.tensor, &index.tensor, 100, &result, &call));
    REQUIRE(result == nullptr);
}

static void several_results() {
    Floats x({10}, "x.bin");
    int64_t five[] = {5}, backwards[] = {-2};
    x.tensor.shape = five, x.tensor.strides = backwards, x.tensor.byte_offset = 36;
    DLManagedTensor *half, *reversed, *tail;
    uint16_t first;
    int8_t less;
    show("pieces", hybrid_pieces(&x.tensor, 1.5, true, -7, &half, &reversed, &tail, &first, &less, &call));
    save("half.bin", half->dl_tensor.data, 10);
    half->deleter(half);
    REQUIRE(reversed->dl_tensor.strides[0] == -1 && ((uint16_t *)reversed->dl_tensor.data)[-4] == first);
    REQUIRE(tail->dl_tensor.data == &x.data[7] && tail->dl_tensor.shape[0] == 4 && less == -8);
    reversed->deleter(reversed);
    tail->deleter(tail);
    show("raise", hybrid_pieces(&x.tensor, 100.5, false, -7, &half, &reversed, &tail, &first, &less, &call));

    int64_t power;
    REQUIRE(hybrid_power(3, 5, &power, nullptr) == HYBRID_OK && power == 243);
}

int main(int argc, char **) {
    padding();
    scattering(argc > 1);
    several_results();
}
