; The thread pool. Follows core.ll.
;
; One job runs at a time; a caller that finds the pool busy runs its tasks alone. The caller and the workers
; claim tasks by counting @unclaimed down, and read @job only after a claim, when it cannot change. So a
; worker that is slow to wake delays nobody. An idle worker spins briefly, yielding, and then sleeps.
;
; Note [Ordering]. ARM reorders all that is not ordered here.
; - A job, its rounding and all that the caller wrote come before the store to @unclaimed, which every claim acquires.
; - A task's stores and its fault come before its decrement of @unfinished, which the caller acquires at 0.
; - So the next job cannot overwrite one that is being read, even from another caller: @busy passes that on.
; - Sleeping and offering each store and then load, all in sequence, so one of them sees the other.
; - @taken, @wanted before a claim, and the status while tasks run may be stale. That costs only time.

%Job = type { ptr, ptr, ptr, i64 }        ; task function, context, closure, number of tasks
%Worker = type { i64, [15 x i64] }        ; whether it sleeps, the condition on which it does

@busy = internal global i64 0, align 64
@started = internal global i64 0          ; workers that exist
@job = internal global %Job zeroinitializer, align 64
@rounding = internal global [8 x i64] zeroinitializer, align 64  ; the caller's
@wanted = internal global i64 0, align 64 ; workers that may help with this job
@unclaimed = internal global i64 0, align 64
@unfinished = internal global i64 0, align 64
@taken = internal global [4096 x i64] zeroinitializer, align 64  ; for each task, the last job in which it was
@workers = internal global [1024 x %Worker] zeroinitializer, align 64
@hybrid_jobs = global i64 0               ; how many jobs were offered to workers

; An OpenMP team that stands in for the workers, in calls that ask for just as many threads as it has.
@team_start = internal global ptr null    ; GOMP_parallel
@team_member = internal global ptr null   ; omp_get_thread_num
@team_size = internal global i64 0

define void @hybrid_borrow_team(ptr %start, ptr %member) nounwind {
  store ptr %member, ptr @team_member
  store atomic ptr %start, ptr @team_start release, align 8
  ret void
}

; For the child of a fork, which has no workers.
define void @hybrid_reset_pool() nounwind {
  store ptr null, ptr @team_start
  store i64 0, ptr @started
  store i64 0, ptr @unclaimed
  store i64 0, ptr @busy
  ret void
}

define internal i64 @microseconds() nounwind {
  %now = call i64 @nanoseconds()
  %whole = udiv i64 %now, 1000
  ret i64 %whole
}

; Waits a little for *%counter to be nonzero, or to be zero. Returns whether it was.
define internal i1 @spin(ptr %counter, i1 %nonzero) nounwind noinline {
entry:
  %begun = call i64 @microseconds()
  br label %look
look:
  %turn = phi i64 [ 1, %entry ], [ %turn.1, %again ], [ %turn.1, %yield ]
  %turn.1 = add i64 %turn, 1
  %value = load atomic i64, ptr %counter acquire, align 8
  %is.nonzero = icmp ne i64 %value, 0
  %reached = icmp eq i1 %is.nonzero, %nonzero
  br i1 %reached, label %done, label %again
again:
  %phase = and i64 %turn, 2047
  %due = icmp eq i64 %phase, 0
  br i1 %due, label %yield, label %look
yield:  ; or two threads on one core would wait out each other's time slices
  call void @give_way()
  %now = call i64 @microseconds()
  %spent = sub i64 %now, %begun
  %patient = icmp ult i64 %spent, 300
  br i1 %patient, label %look, label %done
done:
  ret i1 %reached
}

; Which task a claim is for. Each thread looks from the same place in every job, so its data is still in its cache.
; The caller looks from the start, so no endless task can keep an earlier one from its fault.
define internal i64 @choose(i64 %thread, i64 %count, i64 %left) nounwind {
entry:
  %in.order = sub i64 %count, %left
  %is.listed = icmp ule i64 %count, 4096
  br i1 %is.listed, label %begin, label %unlisted
unlisted:
  ret i64 %in.order
begin:
  %job = load atomic i64, ptr @hybrid_jobs monotonic, align 8
  %helpers = load atomic i64, ptr @wanted monotonic, align 8
  %threads = add i64 %helpers, 1
  %scaled = mul i64 %thread, %count
  %home = udiv i64 %scaled, %threads
  br label %look
look:
  %turn = phi i64 [ %home, %begin ], [ %turn.1, %look ], [ %turn.1, %take ]
  %turn.1 = add i64 %turn, 1
  %task = urem i64 %turn, %count
  %at = getelementptr i64, ptr @taken, i64 %task
  %last = load atomic i64, ptr %at monotonic, align 8
  %seems.free = icmp ne i64 %last, %job
  br i1 %seems.free, label %take, label %look
take:
  %before = atomicrmw xchg ptr %at, i64 %job monotonic
  %was.free = icmp ne i64 %before, %job
  br i1 %was.free, label %done, label %look
done:
  ret i64 %task
}

; Runs tasks of the current job until none is left to claim. After a fault they are claimed but skipped.
; The caller is thread 0.
define internal void @help(i64 %thread) nounwind noinline {
  %is.worker = icmp ne i64 %thread, 0
  br label %look
look:
  %left = load atomic i64, ptr @unclaimed acquire, align 8
  %any = icmp sgt i64 %left, 0
  br i1 %any, label %claim, label %done
claim:
  %fewer = sub i64 %left, 1
  %exchange = cmpxchg ptr @unclaimed, i64 %left, i64 %fewer seq_cst seq_cst
  %won = extractvalue { i64, i1 } %exchange, 1
  br i1 %won, label %won.one, label %look
won.one:
  br i1 %is.worker, label %imitate, label %claimed
imitate:  ; or, once some library has made a thread flush subnormals to zero, results would depend on who ran a task
  call void @restore_rounding(ptr @rounding)
  br label %claimed
claimed:
  %job = load %Job, ptr @job
  %function = extractvalue %Job %job, 0
  %context = extractvalue %Job %job, 1
  %closure = extractvalue %Job %job, 2
  %count = extractvalue %Job %job, 3
  %task = call i64 @choose(i64 %thread, i64 %count, i64 %left)
  %status = load atomic i64, ptr %context monotonic, align 8
  %running = icmp eq i64 %status, 0
  br i1 %running, label %run, label %finish
run:
  call void %function(ptr %context, ptr %closure, i64 %task)
  br label %finish
finish:
  atomicrmw sub ptr @unfinished, i64 1 seq_cst
  br label %look
done:
  ret void
}

define internal i1 @is_needed(i64 %number) nounwind {
  %left = load atomic i64, ptr @unclaimed seq_cst, align 8
  %wanted = load atomic i64, ptr @wanted seq_cst, align 8
  %any = icmp sgt i64 %left, 0
  %mine = icmp slt i64 %number, %wanted
  %needed = and i1 %any, %mine
  ret i1 %needed
}

define internal ptr @work(ptr %argument) nounwind {
  %number = ptrtoint ptr %argument to i64
  %sleeps = getelementptr %Worker, ptr @workers, i64 %number
  %condition = getelementptr %Worker, ptr %sleeps, i64 0, i32 1
  br label %wait
wait:
  %some = call i1 @spin(ptr @unclaimed, i1 true)
  %wanted = load atomic i64, ptr @wanted seq_cst, align 8
  %mine = icmp slt i64 %number, %wanted
  %go = and i1 %some, %mine
  br i1 %go, label %run, label %doze
run:
  %thread = add i64 %number, 1
  call void @help(i64 %thread)
  br label %wait
doze:  ; says that it sleeps before the last look, and the caller offers before it looks: one sees the other
  call void @lock()
  store atomic i64 1, ptr %sleeps seq_cst, align 8
  %needed = call i1 @is_needed(i64 %number)
  br i1 %needed, label %awake, label %sleep
sleep:
  call void @sleep_on(ptr %condition)
  br label %awake
awake:
  store atomic i64 0, ptr %sleeps seq_cst, align 8
  call void @unlock()
  br label %wait
}

; Wakes the first %count workers, starting those that do not exist. Makes do with fewer if the system refuses.
define internal void @wake(i64 %count) nounwind {
entry:
  %existing = load i64, ptr @started
  %is.first = icmp eq i64 %existing, 0
  br i1 %is.first, label %prepare, label %next
prepare:
  call void @renew_lock()
  br label %next
next:
  %number = phi i64 [ 0, %entry ], [ 0, %prepare ], [ %number.1, %look ], [ %number.1, %signal ], [ %number.1, %created ]
  %number.1 = add i64 %number, 1
  %sleeps = getelementptr %Worker, ptr @workers, i64 %number
  %condition = getelementptr %Worker, ptr %sleeps, i64 0, i32 1
  %more = icmp slt i64 %number, %count
  br i1 %more, label %one, label %done
one:
  %exists = icmp slt i64 %number, %existing
  br i1 %exists, label %look, label %create
look:
  %flag = load atomic i64, ptr %sleeps seq_cst, align 8
  %asleep = icmp ne i64 %flag, 0
  br i1 %asleep, label %signal, label %next
signal:
  call void @lock()
  call void @unlock()
  call void @rouse(ptr %condition)
  br label %next
create:
  store %Worker zeroinitializer, ptr %sleeps
  %argument = inttoptr i64 %number to ptr
  %began = call i1 @start_thread(ptr @work, ptr %argument, ptr %condition)
  br i1 %began, label %created, label %done
created:
  store i64 %number.1, ptr @started
  br label %next
done:
  ret void
}

; The caller's part of a job.
define internal void @lead(ptr %context) nounwind noinline {
  call void @help(i64 0)
  br label %join
join:
  %joined = call i1 @spin(ptr @unfinished, i1 false)
  br i1 %joined, label %done, label %rest
rest:
  call i64 @hybrid_poll(ptr %context)
  call void @rest(i32 20)
  br label %join
done:
  ret void
}

; What each thread of the team runs. The caller is its first.
define internal void @join_in(ptr %context) nounwind {
  %rounding = alloca [8 x i64]
  %member = load ptr, ptr @team_member
  %short = call i32 %member()
  %thread = zext i32 %short to i64
  %is.caller = icmp eq i64 %thread, 0
  br i1 %is.caller, label %lead, label %other
lead:
  call void @lead(ptr %context)
  ret void
other:
  %wanted = load atomic i64, ptr @wanted monotonic, align 8
  %is.wanted = icmp ule i64 %thread, %wanted
  br i1 %is.wanted, label %help, label %done
help:
  call void @save_rounding(ptr %rounding)
  call void @help(i64 %thread)
  call void @restore_rounding(ptr %rounding)
  br label %done
done:
  ret void
}

; Calls %function(context, closure, task) for each task below %count. Returns the status, once all have ended.
define i64 @hybrid_run_tasks(ptr %context, ptr %function, ptr %closure, i64 %count) nounwind {
entry:
  %field = getelementptr %Context, ptr %context, i64 0, i32 1
  %threads = load i64, ptr %field
  %useful = call i64 @llvm.smin.i64(i64 %threads, i64 %count)
  %helpers = sub i64 %useful, 1
  %shared = icmp sgt i64 %helpers, 0
  br i1 %shared, label %acquire, label %alone
acquire:
  %exchange = cmpxchg ptr @busy, i64 0, i64 1 acquire monotonic
  %won = extractvalue { i64, i1 } %exchange, 1
  br i1 %won, label %offer, label %alone
alone:
  %task = phi i64 [ 0, %entry ], [ 0, %acquire ], [ %task.1, %run ]
  %so.far = load atomic i64, ptr %context monotonic, align 8
  %running = icmp eq i64 %so.far, 0
  %more = icmp slt i64 %task, %count
  %goes.on = and i1 %running, %more
  br i1 %goes.on, label %run, label %report
run:
  call void %function(ptr %context, ptr %closure, i64 %task)
  %task.1 = add i64 %task, 1
  br label %alone
offer:
  %with.function = insertvalue %Job poison, ptr %function, 0
  %with.context = insertvalue %Job %with.function, ptr %context, 1
  %with.closure = insertvalue %Job %with.context, ptr %closure, 2
  %job = insertvalue %Job %with.closure, i64 %count, 3
  store %Job %job, ptr @job
  call void @save_rounding(ptr @rounding)
  atomicrmw add ptr @hybrid_jobs, i64 1 monotonic
  store atomic i64 %helpers, ptr @wanted monotonic, align 8
  store atomic i64 %count, ptr @unfinished monotonic, align 8
  store atomic i64 %count, ptr @unclaimed seq_cst, align 8
  %start = load atomic ptr, ptr @team_start acquire, align 8
  %size = load atomic i64, ptr @team_size monotonic, align 8
  %has.team = icmp ne ptr %start, null
  %fits = icmp eq i64 %size, %threads
  %borrows = and i1 %has.team, %fits
  br i1 %borrows, label %team, label %workers
team:
  %members = trunc i64 %threads to i32
  call void %start(ptr @join_in, ptr %context, i32 %members, i32 0)
  br label %done
workers:
  call void @wake(i64 %helpers)
  call void @lead(ptr %context)
  br label %done
done:
  store atomic i64 0, ptr @busy release, align 8
  br label %report
report:
  %status = call i64 @hybrid_poll(ptr %context)
  ret i64 %status
}
