; The way from C into an exported kernel. Follows pool.ll, on Linux. export.h describes the same structs.

%Tensor = type { ptr, i32, i32, i32, i32, ptr, ptr, i64 }
                ; 0 data, 1 device type, 2 device, 3 rank, 4 dtype, 5 shape, 6 strides in elements, 7 byte offset
%Managed = type { %Tensor, ptr, ptr }  ; 1 owner, 2 deleter; its shape and strides follow it

@once = internal global i32 0
@usable_cpus = internal global i64 1

@says.is.null = private constant [13 x i8] c"`%s` is null\00"
@says.not.cpu = private constant [50 x i8] c"`%s` is on device type %d, but must be on the CPU\00"
@says.wrong.rank = private constant [41 x i8] c"`%s` has %d dimensions, but must have %d\00"
@says.wrong.dtype = private constant [71 x i8] c"`%s` must be %s, but has DLPack type code %d with %d bits and %d lanes\00"
@says.no.shape = private constant [22 x i8] c"`%s` has a null shape\00"
@says.bad.axis = private constant [70 x i8] c"`%s` has a negative or impossibly large extent or stride on axis %lld\00"
@says.no.data = private constant [37 x i8] c"`%s` has null data, but is not empty\00"
@says.unaligned = private constant [34 x i8] c"`%s` is not aligned to %lld bytes\00"
@says.not.dense = private constant [41 x i8] c"`%s` must have stride 1 on its last axis\00"

declare i32 @snprintf(ptr, i64, ptr, ...)
declare i32 @pthread_once(ptr, ptr)
declare i32 @pthread_atfork(ptr, ptr, ptr)
declare i32 @sched_getaffinity(i32, i64, ptr)
declare i1024 @llvm.ctpop.i1024(i1024)
declare double @llvm.fabs.f64(double)

define internal void @prepare() nounwind {
  %mask = alloca i1024
  store i1024 1, ptr %mask
  call i32 @pthread_atfork(ptr null, ptr null, ptr @hybrid_reset_pool)
  call i32 @sched_getaffinity(i32 0, i64 128, ptr %mask)
  %bits = load i1024, ptr %mask
  %ones = call i1024 @llvm.ctpop.i1024(i1024 %bits)
  %count = trunc i1024 %ones to i64
  store i64 %count, ptr @usable_cpus
  ret void
}

; A new context. With no more than 0 threads asked for, it gets one for each usable CPU.
define void @hybrid_begin(ptr %context, i32 %asked, ptr %tallies) nounwind {
  call i32 @pthread_once(ptr @once, ptr @prepare)
  %usable = load i64, ptr @usable_cpus
  %wide = sext i32 %asked to i64
  %is.given = icmp sgt i32 %asked, 0
  %wanted = select i1 %is.given, i64 %wide, i64 %usable
  %threads = call i64 @llvm.smin.i64(i64 %wanted, i64 1024)
  %with.threads = insertvalue { i64, i64, ptr, ptr, ptr } zeroinitializer, i64 %threads, 1
  %head = insertvalue { i64, i64, ptr, ptr, ptr } %with.threads, ptr %tallies, 2
  store { i64, i64, ptr, ptr, ptr } %head, ptr %context
  ret void
}

; Writes the tensor's descriptor to %words, or else says in %message what is wrong with it and returns false.
define i1 @hybrid_accept(ptr %given, ptr %name, i32 %rank.needed, i32 %dtype.needed, ptr %dtype.name, i64 %size,
                         i1 %dense.needed, ptr %words, ptr %message, i64 %room) nounwind noinline {
entry:
  %absent = icmp eq ptr %given, null
  br i1 %absent, label %is.null, label %read
read:
  %tensor = load %Tensor, ptr %given
  %base = extractvalue %Tensor %tensor, 0
  %device = extractvalue %Tensor %tensor, 1
  %rank.short = extractvalue %Tensor %tensor, 3
  %dtype = extractvalue %Tensor %tensor, 4
  %shape = extractvalue %Tensor %tensor, 5
  %strides = extractvalue %Tensor %tensor, 6
  %offset = extractvalue %Tensor %tensor, 7
  %rank = sext i32 %rank.short to i64
  %on.cpu = icmp eq i32 %device, 1
  br i1 %on.cpu, label %test.rank, label %not.cpu
test.rank:
  %rank.right = icmp eq i32 %rank.short, %rank.needed
  br i1 %rank.right, label %test.dtype, label %wrong.rank
test.dtype:
  %dtype.right = icmp eq i32 %dtype, %dtype.needed
  br i1 %dtype.right, label %next, label %wrong.dtype
next:  ; from the last axis, since null strides mean C order
  %left = phi i64 [ %rank, %test.dtype ], [ %axis, %measure ]
  %packed = phi i64 [ 1, %test.dtype ], [ %packed.1, %measure ]
  %reach = phi double [ 0.0, %test.dtype ], [ %reach.1, %measure ]
  %empty = phi i1 [ false, %test.dtype ], [ %empty.1, %measure ]
  %gaps = phi i1 [ false, %test.dtype ], [ %gaps.1, %measure ]
  %axis = sub i64 %left, 1
  %more = icmp sgt i64 %left, 0
  br i1 %more, label %test.shape, label %test.data
test.shape:
  %shapeless = icmp eq ptr %shape, null
  br i1 %shapeless, label %no.shape, label %find.stride
find.stride:
  %implied = icmp eq ptr %strides, null
  br i1 %implied, label %measure, label %read.stride
read.stride:
  %stride.from = getelementptr i64, ptr %strides, i64 %axis
  %stated = load i64, ptr %stride.from
  br label %measure
measure:
  %stride = phi i64 [ %packed, %find.stride ], [ %stated, %read.stride ]
  %extent.from = getelementptr i64, ptr %shape, i64 %axis
  %extent = load i64, ptr %extent.from
  %bytes = mul i64 %stride, %size
  %extent.to = getelementptr i64, ptr %words, i64 %left
  %stride.to = getelementptr i64, ptr %extent.to, i64 %rank
  store i64 %extent, ptr %extent.to
  store i64 %bytes, ptr %stride.to
  %packed.1 = mul i64 %packed, %extent
  %none = icmp eq i64 %extent, 0
  %empty.1 = or i1 %empty, %none
  %is.last = icmp eq i64 %left, %rank
  %long = icmp sgt i64 %extent, 1
  %skips = icmp ne i64 %stride, 1
  %long.last = and i1 %is.last, %long
  %gap = and i1 %long.last, %skips
  %gaps.1 = or i1 %gaps, %gap
  ; In floats, which cannot wrap. No memory holds 2**56 elements, and kernels count on that.
  %extent.real = uitofp i64 %extent to double
  %stride.real = sitofp i64 %stride to double
  %step = call double @llvm.fabs.f64(double %stride.real)
  %step.taken = select i1 %long, double %step, double 0.0
  %span = fmul double %extent.real, %step.taken
  %spans = fadd double %reach, %span
  %reach.1 = fadd double %spans, %extent.real
  %possible = fcmp olt double %reach.1, 0x4370000000000000
  br i1 %possible, label %next, label %bad.axis
test.data:
  %data = getelementptr i8, ptr %base, i64 %offset
  store ptr %data, ptr %words
  %dataless = icmp eq ptr %base, null
  br i1 %empty, label %accepted, label %test.pointer
test.pointer:
  br i1 %dataless, label %no.data, label %test.alignment
test.alignment:
  %address = ptrtoint ptr %data to i64
  %past = urem i64 %address, %size
  %aligned = icmp eq i64 %past, 0
  br i1 %aligned, label %test.layout, label %unaligned
test.layout:
  %unfit = and i1 %dense.needed, %gaps
  br i1 %unfit, label %not.dense, label %accepted
accepted:
  ret i1 true
is.null:
  call i32 (ptr, i64, ptr, ...) @snprintf(ptr %message, i64 %room, ptr @says.is.null, ptr %name)
  ret i1 false
not.cpu:
  call i32 (ptr, i64, ptr, ...) @snprintf(ptr %message, i64 %room, ptr @says.not.cpu, ptr %name, i32 %device)
  ret i1 false
wrong.rank:
  call i32 (ptr, i64, ptr, ...) @snprintf(ptr %message, i64 %room, ptr @says.wrong.rank, ptr %name,
                                               i32 %rank.short, i32 %rank.needed)
  ret i1 false
wrong.dtype:
  %code = and i32 %dtype, 255
  %rest = lshr i32 %dtype, 8
  %bits = and i32 %rest, 255
  %lanes = lshr i32 %dtype, 16
  call i32 (ptr, i64, ptr, ...) @snprintf(ptr %message, i64 %room, ptr @says.wrong.dtype, ptr %name,
                                               ptr %dtype.name, i32 %code, i32 %bits, i32 %lanes)
  ret i1 false
no.shape:
  call i32 (ptr, i64, ptr, ...) @snprintf(ptr %message, i64 %room, ptr @says.no.shape, ptr %name)
  ret i1 false
bad.axis:
  call i32 (ptr, i64, ptr, ...) @snprintf(ptr %message, i64 %room, ptr @says.bad.axis, ptr %name, i64 %axis)
  ret i1 false
no.data:
  call i32 (ptr, i64, ptr, ...) @snprintf(ptr %message, i64 %room, ptr @says.no.data, ptr %name)
  ret i1 false
unaligned:
  call i32 (ptr, i64, ptr, ...) @snprintf(ptr %message, i64 %room, ptr @says.unaligned, ptr %name, i64 %size)
  ret i1 false
not.dense:
  call i32 (ptr, i64, ptr, ...) @snprintf(ptr %message, i64 %room, ptr @says.not.dense, ptr %name)
  ret i1 false
}

; Results may share a block and be deleted on different threads, so this count is atomic.
define internal void @delete(ptr %managed) nounwind {
  %owner.at = getelementptr %Managed, ptr %managed, i64 0, i32 1
  %owner = load ptr, ptr %owner.at
  call void @free(ptr %managed)
  %counted = call i1 @is_block(ptr %owner)
  br i1 %counted, label %block, label %done
block:
  %references = getelementptr %Header, ptr %owner, i64 -1, i32 1
  %before = atomicrmw sub ptr %references, i64 1 seq_cst
  %last = icmp eq i64 %before, 1
  br i1 %last, label %free, label %done
free:
  call void @free_block(ptr %owner)
  br label %done
done:
  ret void
}

; Room for a result, or null. It is taken before the kernel runs, so that nothing can fail afterwards.
define ptr @hybrid_reserve(i64 %rank) nounwind {
  %end = getelementptr %Managed, ptr null, i64 1
  %fixed = ptrtoint ptr %end to i64
  %axes = mul i64 %rank, 16
  %size = add i64 %fixed, %axes
  %managed = call ptr @malloc(i64 %size)
  ret ptr %managed
}

; Fills %managed from a result's words: its owner and its descriptor.
define void @hybrid_publish(ptr %managed, ptr %words, i64 %rank, i32 %dtype, i64 %size) nounwind {
entry:
  %owner = load ptr, ptr %words
  %descriptor = getelementptr i64, ptr %words, i64 1
  %data = load ptr, ptr %descriptor
  %shape = getelementptr %Managed, ptr %managed, i64 1
  %strides = getelementptr i64, ptr %shape, i64 %rank
  %rank.short = trunc i64 %rank to i32
  %with.data = insertvalue %Managed { %Tensor { ptr null, i32 1, i32 0, i32 0, i32 0, ptr null, ptr null, i64 0 },
                                      ptr null, ptr @delete }, ptr %data, 0, 0
  %with.rank = insertvalue %Managed %with.data, i32 %rank.short, 0, 3
  %with.dtype = insertvalue %Managed %with.rank, i32 %dtype, 0, 4
  %with.shape = insertvalue %Managed %with.dtype, ptr %shape, 0, 5
  %with.strides = insertvalue %Managed %with.shape, ptr %strides, 0, 6
  %whole = insertvalue %Managed %with.strides, ptr %owner, 1
  store %Managed %whole, ptr %managed
  br label %next
next:
  %axis = phi i64 [ 0, %entry ], [ %axis.1, %copy ]
  %more = icmp slt i64 %axis, %rank
  br i1 %more, label %copy, label %done
copy:
  %pair = call { i64, i64 } @axis_of(ptr %descriptor, i64 %rank, i64 %axis)
  %extent = extractvalue { i64, i64 } %pair, 0
  %bytes = extractvalue { i64, i64 } %pair, 1
  %stride = sdiv i64 %bytes, %size
  %extent.to = getelementptr i64, ptr %shape, i64 %axis
  %stride.to = getelementptr i64, ptr %strides, i64 %axis
  store i64 %extent, ptr %extent.to
  store i64 %stride, ptr %stride.to
  %axis.1 = add i64 %axis, 1
  br label %next
done:
  ret void
}
