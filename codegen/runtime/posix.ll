; Threads, time and rounding, on Linux and macOS. windows.ll defines the same. linux.ll or darwin.ll completes it.

@mutex = internal global [16 x i64] zeroinitializer, align 64

declare i32 @pthread_attr_init(ptr)
declare i32 @pthread_attr_setstacksize(ptr, i64)
declare i32 @pthread_attr_destroy(ptr)
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_detach(i64)
declare i64 @pthread_self()
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_signal(ptr)
declare i32 @fegetenv(ptr)
declare i32 @fesetenv(ptr)
declare i32 @sched_yield()
declare i32 @usleep(i32)
declare i32 @clock_gettime(i32, ptr)

; As Python's `threading.get_ident`.
define internal i64 @this_thread() nounwind alwaysinline {
  %self = call i64 @pthread_self()
  ret i64 %self
}

; Starts a thread that never ends, and the condition on which it will sleep. False if the system refuses.
define internal i1 @start_thread(ptr %function, ptr %argument, ptr %condition) nounwind {
  %thread = alloca i64
  %attributes = alloca [16 x i64]
  call i32 @pthread_cond_init(ptr %condition, ptr null)
  call i32 @pthread_attr_init(ptr %attributes)
  call i32 @pthread_attr_setstacksize(ptr %attributes, i64 8388608)  ; macOS would give a sixteenth of it
  %error = call i32 @pthread_create(ptr %thread, ptr %attributes, ptr %function, ptr %argument)
  call i32 @pthread_attr_destroy(ptr %attributes)
  %started = icmp eq i32 %error, 0
  br i1 %started, label %detach, label %done
detach:
  %handle = load i64, ptr %thread
  call i32 @pthread_detach(i64 %handle)
  br label %done
done:
  ret i1 %started
}

; There is one lock. A fork may have left it held.
define internal void @renew_lock() nounwind alwaysinline {
  call i32 @pthread_mutex_init(ptr @mutex, ptr null)
  ret void
}

define internal void @lock() nounwind alwaysinline {
  call i32 @pthread_mutex_lock(ptr @mutex)
  ret void
}

define internal void @unlock() nounwind alwaysinline {
  call i32 @pthread_mutex_unlock(ptr @mutex)
  ret void
}

; Gives up the lock meanwhile. It may return for no reason.
define internal void @sleep_on(ptr %condition) nounwind alwaysinline {
  call i32 @pthread_cond_wait(ptr %condition, ptr @mutex)
  ret void
}

define internal void @rouse(ptr %condition) nounwind alwaysinline {
  call i32 @pthread_cond_signal(ptr %condition)
  ret void
}

define internal void @give_way() nounwind alwaysinline {
  call i32 @sched_yield()
  ret void
}

; For about so many microseconds, or fewer.
define internal void @rest(i32 %microseconds) nounwind alwaysinline {
  call i32 @usleep(i32 %microseconds)
  ret void
}

; How this thread rounds, and whether it flushes subnormals, in 64 bytes or fewer.
define internal void @save_rounding(ptr %state) nounwind alwaysinline {
  call i32 @fegetenv(ptr %state)
  ret void
}

define internal void @restore_rounding(ptr %state) nounwind alwaysinline {
  call i32 @fesetenv(ptr %state)
  ret void
}

define internal i64 @nanoseconds() nounwind noinline {
  %time = alloca { i64, i64 }
  %clock = call i32 @steady_clock()
  call i32 @clock_gettime(i32 %clock, ptr %time)
  %both = load { i64, i64 }, ptr %time
  %seconds = extractvalue { i64, i64 } %both, 0
  %nanoseconds = extractvalue { i64, i64 } %both, 1
  %whole = mul i64 %seconds, 1000000000
  %now = add i64 %whole, %nanoseconds
  ret i64 %now
}
