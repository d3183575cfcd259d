; Chooses between ways to run a loop that give the same bits, by timing them. Follows pool.ll.
;
; In a *trial* each way runs two successive stretches, of one execution of the loop or of several. The earlier ways
; have filled the caches for the later, so they get one more each, in reverse: 0 0 1 1 2 2 1 0. The quickest stretch
; wins. The winner then runs until it has repaid the trial many times over, and a new one begins.
; One that wins again gets twice as long, so a trial that noise has spoilt is soon made good, and few are held.
; Callers on several threads share a record without a lock: a muddled one can only pick a slower way.

; A loop has 64, for work of different sizes and for more or fewer ways.
%Record = type {
  i64,          ; 0 stretches of the trial that are done
  i64,          ; 1 the winner
  double,       ; 2 nanoseconds until the next trial
  [4 x double], ; 3 for each way, its least time for a cycle of estimated work
  double        ; 4 how many terms the winner was last granted
}
; The stretch that is being timed, on the caller's stack.
%Stretch = type { ptr, i64, double, i64 }  ; its record or null, when it began, its work, its step in the trial

declare double @llvm.minnum.f64(double, double)
declare double @llvm.maxnum.f64(double, double)

; The way that runs at this step of a trial, or a negative number if the trial is over.
define internal i64 @way_on_trial(i64 %step, i64 %ways) nounwind {
  %forth = lshr i64 %step, 1
  %thrice = mul i64 %ways, 3
  %last = sub i64 %thrice, 2
  %back = sub i64 %last, %step
  %is.forth = icmp ult i64 %forth, %ways
  %way = select i1 %is.forth, i64 %forth, i64 %back
  ret i64 %way
}

define internal void @score(ptr %stretch, i64 %ways) nounwind noinline {
entry:
  %whole = load %Stretch, ptr %stretch
  store ptr null, ptr %stretch
  %record = extractvalue %Stretch %whole, 0
  %began = extractvalue %Stretch %whole, 1
  %work = extractvalue %Stretch %whole, 2
  %step = extractvalue %Stretch %whole, 3
  %now = call i64 @nanoseconds()
  %ticks = sub i64 %now, %began
  %elapsed = uitofp i64 %ticks to double
  %credit.at = getelementptr %Record, ptr %record, i64 0, i32 2
  %rates = getelementptr %Record, ptr %record, i64 0, i32 3
  %way = call i64 @way_on_trial(i64 %step, i64 %ways)
  %on.trial = icmp sge i64 %way, 0
  br i1 %on.trial, label %note, label %spend
spend:
  %credit = load volatile double, ptr %credit.at
  %left = fsub double %credit, %elapsed
  store volatile double %left, ptr %credit.at
  %solvent = fcmp ogt double %left, 0.0
  %kept = select i1 %solvent, i64 %step, i64 0
  store volatile i64 %kept, ptr %record
  ret void
note:  ; the first of a way's stretches may have had to wake threads and fill caches
  %its.first = shl i64 %way, 1
  %is.again = icmp ne i64 %step, %its.first
  %rate.at = getelementptr double, ptr %rates, i64 %way
  %rate = fdiv double %elapsed, %work
  %earlier = load volatile double, ptr %rate.at
  %lesser = call double @llvm.minnum.f64(double %earlier, double %rate)
  %noted = select i1 %is.again, double %lesser, double %rate
  store volatile double %noted, ptr %rate.at
  %step.1 = add i64 %step, 1
  store volatile i64 %step.1, ptr %record
  %next = call i64 @way_on_trial(i64 %step.1, i64 %ways)
  %is.over = icmp slt i64 %next, 0
  br i1 %is.over, label %compare, label %done
compare:
  %each = phi i64 [ 0, %note ], [ %each.1, %compare ]
  %winner = phi i64 [ 0, %note ], [ %winner.1, %compare ]
  %best = phi double [ 0x7FF0000000000000, %note ], [ %best.1, %compare ]
  %worst = phi double [ 0.0, %note ], [ %worst.1, %compare ]
  %its.at = getelementptr double, ptr %rates, i64 %each
  %its = load volatile double, ptr %its.at
  %wins = fcmp olt double %its, %best
  %winner.1 = select i1 %wins, i64 %each, i64 %winner
  %best.1 = select i1 %wins, double %its, double %best
  %worst.1 = call double @llvm.maxnum.f64(double %worst, double %its)
  %each.1 = add i64 %each, 1
  %more = icmp ult i64 %each.1, %ways
  br i1 %more, label %compare, label %settle
settle:  ; a term is 8 stretches, and 60 times what the slowest way lost in one
  %loss = fsub double %worst.1, %best.1
  %repaid = fmul double %loss, 60.0
  %plain = fmul double %best.1, 8.0
  %sum = fadd double %repaid, %plain
  %term = fmul double %sum, %work
  %winner.at = getelementptr %Record, ptr %record, i64 0, i32 1
  %terms.at = getelementptr %Record, ptr %record, i64 0, i32 4
  %holder = load volatile i64, ptr %winner.at
  %terms = load volatile double, ptr %terms.at
  %holds = icmp eq i64 %holder, %winner.1
  %factor = select i1 %holds, double 2.0, double 0.0
  %doubled = fmul double %terms, %factor
  %capped = call double @llvm.minnum.f64(double %doubled, double 16.0)
  %terms.1 = call double @llvm.maxnum.f64(double %capped, double 1.0)
  %granted = fmul double %term, %terms.1
  store volatile double %terms.1, ptr %terms.at
  store volatile double %granted, ptr %credit.at
  store volatile i64 %winner.1, ptr %winner.at
  br label %done
done:
  ret void
}

; See `Pick` in ir/nodes.py. Sets *%way and returns the count. While a stretch is being timed, *%stretch says so.
define i64 @hybrid_pick(ptr %records, ptr %stretch, ptr %way, i64 %ways, i64 %remaining, double %cycles, double %least) nounwind {
entry:
  %timed = load ptr, ptr %stretch
  %is.first = icmp eq ptr %timed, null
  br i1 %is.first, label %look, label %end.last
end.last:
  call void @score(ptr %stretch, i64 %ways)
  br label %look
look:
  store i64 0, ptr %way
  %any = icmp sgt i64 %remaining, 0
  br i1 %any, label %some, label %all
some:
  %in.turns = fcmp oeq double %least, 0.0
  br i1 %in.turns, label %turn, label %weigh
turn:
  %third = udiv i64 %remaining, 3
  %short = add i64 %third, 1
  %turns = atomicrmw add ptr %records, i64 1 monotonic
  %due = urem i64 %turns, %ways
  store i64 %due, ptr %way
  ret i64 %short
weigh:
  %iterations = sitofp i64 %remaining to double
  %work = fmul double %iterations, %cycles
  %is.long = fcmp oge double %work, 50000.0  ; what two threads need, and enough to time
  %has.choice = icmp sgt i64 %ways, 1
  %races = and i1 %is.long, %has.choice
  br i1 %races, label %find, label %all
all:
  ret i64 %remaining
find:  ; a record serves work within a factor of 4
  %bits = bitcast double %work to i64
  %magnitude = lshr i64 %bits, 53
  %class = and i64 %magnitude, 15
  %row = shl i64 %class, 2
  %column = and i64 %ways, 3
  %position = or i64 %row, %column
  %own = getelementptr %Record, ptr %records, i64 %position
  %record = select i1 %is.first, ptr %own, ptr %timed
  %step = load volatile i64, ptr %record
  %winner.at = getelementptr %Record, ptr %record, i64 0, i32 1
  %winner = load volatile i64, ptr %winner.at
  %tried = call i64 @way_on_trial(i64 %step, i64 %ways)
  %on.trial = icmp sge i64 %tried, 0
  %chosen = select i1 %on.trial, i64 %tried, i64 %winner
  store i64 %chosen, ptr %way
  ; A stretch on trial is a 64th of the loop, if that is enough, and leaves no stub.
  %share = fmul double %work, 0x3F90000000000000
  %enough = call double @llvm.maxnum.f64(double %share, double %least)
  %ratio = fdiv double %work, %enough
  %stretches = call double @llvm.minnum.f64(double %ratio, double 64.0)
  %several = call double @llvm.maxnum.f64(double %stretches, double 1.0)
  %parts = fptosi double %several to i64
  %part = udiv i64 %remaining, %parts
  %trial = call i64 @llvm.smax.i64(i64 %part, i64 1)
  %count = select i1 %on.trial, i64 %trial, i64 %remaining
  %taken = sitofp i64 %count to double
  %its.work = fmul double %taken, %cycles
  %now = call i64 @nanoseconds()
  %with.record = insertvalue %Stretch poison, ptr %record, 0
  %with.time = insertvalue %Stretch %with.record, i64 %now, 1
  %with.work = insertvalue %Stretch %with.time, double %its.work, 2
  %whole = insertvalue %Stretch %with.work, i64 %step, 3
  store %Stretch %whole, ptr %stretch
  ret i64 %count
}
