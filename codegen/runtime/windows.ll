; Threads, time and rounding, on Windows x86-64. posix.ll says what each function is for.

@mutex = internal global i64 0, align 64  ; an SRWLOCK

declare ptr @CreateThread(ptr, i64, ptr, ptr, i32, ptr)
declare i32 @CloseHandle(ptr)
declare i32 @GetCurrentThreadId()
declare void @AcquireSRWLockExclusive(ptr)
declare void @ReleaseSRWLockExclusive(ptr)
declare i32 @SleepConditionVariableSRW(ptr, ptr, i32, i32)
declare void @WakeConditionVariable(ptr)
declare i32 @SwitchToThread()
declare i32 @QueryPerformanceCounter(ptr)
declare i32 @QueryPerformanceFrequency(ptr)
declare void @llvm.x86.sse.stmxcsr(ptr)
declare void @llvm.x86.sse.ldmxcsr(ptr)

define internal i64 @this_thread() nounwind alwaysinline {
  %short = call i32 @GetCurrentThreadId()
  %self = zext i32 %short to i64
  ret i64 %self
}

; A condition of zeros is ready for use.
define internal i1 @start_thread(ptr %function, ptr %argument, ptr %condition) nounwind {
  ; The flag is STACK_SIZE_PARAM_IS_A_RESERVATION.
  %handle = call ptr @CreateThread(ptr null, i64 8388608, ptr %function, ptr %argument, i32 65536, ptr null)
  %started = icmp ne ptr %handle, null
  br i1 %started, label %detach, label %done
detach:
  call i32 @CloseHandle(ptr %handle)
  br label %done
done:
  ret i1 %started
}

define internal void @renew_lock() nounwind alwaysinline {
  ret void
}

define internal void @lock() nounwind alwaysinline {
  call void @AcquireSRWLockExclusive(ptr @mutex)
  ret void
}

define internal void @unlock() nounwind alwaysinline {
  call void @ReleaseSRWLockExclusive(ptr @mutex)
  ret void
}

define internal void @sleep_on(ptr %condition) nounwind alwaysinline {
  call i32 @SleepConditionVariableSRW(ptr %condition, ptr @mutex, i32 -1, i32 0)
  ret void
}

define internal void @rouse(ptr %condition) nounwind alwaysinline {
  call void @WakeConditionVariable(ptr %condition)
  ret void
}

define internal void @give_way() nounwind alwaysinline {
  call i32 @SwitchToThread()
  ret void
}

; The shortest real sleep may take 16 ms, which is longer than most calls.
define internal void @rest(i32 %microseconds) nounwind alwaysinline {
  call i32 @SwitchToThread()
  ret void
}

define internal void @save_rounding(ptr %state) nounwind alwaysinline {
  call void @llvm.x86.sse.stmxcsr(ptr %state)
  ret void
}

define internal void @restore_rounding(ptr %state) nounwind alwaysinline {
  call void @llvm.x86.sse.ldmxcsr(ptr %state)
  ret void
}

define internal i64 @nanoseconds() nounwind noinline {
  %ticks.at = alloca i64
  %rate.at = alloca i64
  call i32 @QueryPerformanceCounter(ptr %ticks.at)
  call i32 @QueryPerformanceFrequency(ptr %rate.at)
  %ticks = load i64, ptr %ticks.at
  %rate = load i64, ptr %rate.at
  %seconds = udiv i64 %ticks, %rate
  %left = urem i64 %ticks, %rate
  %whole = mul i64 %seconds, 1000000000
  %scaled = mul i64 %left, 1000000000
  %part = udiv i64 %scaled, %rate
  %now = add i64 %whole, %part
  ret i64 %now
}

define internal void @prefer_large_pages(ptr %start, i64 %length) nounwind alwaysinline {
  ret void
}
