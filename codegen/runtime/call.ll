; A kernel's run, and what it asks of Python meanwhile. Follows pool.ll. It knows the layout of no Python object.

%Code = type {
  ptr,   ; 0 the kernel's entry; null if it is not compiled yet
  ptr,   ; 1 raises or prints, given a site and the address of its values; given minus a piece, compiles it
  ptr    ; 2 tallies
}

%Call = type { %Context, ptr, ptr, i64, i64, i64 }
             ; 1 code, 2 Python thread state, 3 thread, 4 time of the last look, 5 a piece that some thread waits for

@hybrid_main_thread = global i64 0
@two_words = private constant [3 x i8] c"LL\00"
declare void @Py_DecRef(ptr)
declare ptr @PyObject_CallFunction(ptr, ptr, ...)
declare i32 @PyErr_CheckSignals()
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)

; Lets the caller compile what is wanted, and the main thread run its signal handlers five times a second.
define internal i1 @interrupted(ptr %call) nounwind {
  %thread.at = getelementptr %Call, ptr %call, i64 0, i32 3
  %thread = load i64, ptr %thread.at
  %main = load i64, ptr @hybrid_main_thread
  %self = call i64 @this_thread()
  %is.caller = icmp eq i64 %self, %thread
  %is.main = icmp eq i64 %self, %main
  %status = load atomic i64, ptr %call monotonic, align 8
  %running = icmp eq i64 %status, 0
  %may = and i1 %is.caller, %running
  br i1 %may, label %look, label %no
look:
  %wanted.at = getelementptr %Call, ptr %call, i64 0, i32 5
  %wanted = atomicrmw xchg ptr %wanted.at, i64 0 monotonic
  %is.wanted = icmp ne i64 %wanted, 0
  br i1 %is.wanted, label %compile, label %signals
compile:
  %request = sub i64 0, %wanted
  %failed = call i1 @print(ptr %call, i64 %request, ptr null)
  ret i1 %failed
signals:
  br i1 %is.main, label %clock, label %no
clock:
  %now = call i64 @microseconds()
  %last.at = getelementptr %Call, ptr %call, i64 0, i32 4
  %last = load i64, ptr %last.at
  %spent = sub i64 %now, %last
  %due = icmp ugt i64 %spent, 200000
  br i1 %due, label %note, label %no
note:
  store i64 %now, ptr %last.at
  %is.first = icmp eq i64 %last, 0
  br i1 %is.first, label %no, label %ask
ask:
  %state.at = getelementptr %Call, ptr %call, i64 0, i32 2
  %state = load ptr, ptr %state.at
  call void @PyEval_RestoreThread(ptr %state)
  %answer = call i32 @PyErr_CheckSignals()
  call ptr @PyEval_SaveThread()
  %raised = icmp ne i32 %answer, 0
  ret i1 %raised
no:
  ret i1 false
}

; Only the calling thread prints: a loop that prints is never threaded.
define internal i1 @print(ptr %call, i64 %site, ptr %values) nounwind {
  %code.at = getelementptr %Call, ptr %call, i64 0, i32 1
  %state.at = getelementptr %Call, ptr %call, i64 0, i32 2
  %code = load ptr, ptr %code.at
  %state = load ptr, ptr %state.at
  %printer.at = getelementptr %Code, ptr %code, i64 0, i32 1
  %printer = load ptr, ptr %printer.at
  call void @PyEval_RestoreThread(ptr %state)
  %answer = call ptr (ptr, ptr, ...) @PyObject_CallFunction(ptr %printer, ptr @two_words, i64 %site, ptr %values)
  call void @Py_DecRef(ptr %answer)
  call ptr @PyEval_SaveThread()
  %failed = icmp eq ptr %answer, null
  ret i1 %failed
}

; The code of a piece, or null if the call stops first. Workers never enter Python: they wait for the caller's next poll.
define ptr @hybrid_piece(ptr %call, i64 %piece) nounwind {
entry:
  %table.at = getelementptr %Context, ptr %call, i64 0, i32 2
  %table = load ptr, ptr %table.at
  %position = xor i64 %piece, -1
  %at = getelementptr ptr, ptr %table, i64 %position
  br label %look
look:
  %code = load atomic ptr, ptr %at acquire, align 8
  %is.missing = icmp eq ptr %code, null
  br i1 %is.missing, label %ask, label %done
ask:
  %wanted.at = getelementptr %Call, ptr %call, i64 0, i32 5
  store atomic i64 %piece, ptr %wanted.at monotonic, align 8
  %status = call i64 @hybrid_poll(ptr %call)
  %running = icmp eq i64 %status, 0
  br i1 %running, label %again, label %done
again:
  %loaded = load atomic ptr, ptr %at monotonic, align 8
  %still = icmp eq ptr %loaded, null
  br i1 %still, label %wait, label %look
wait:
  call void @rest(i32 200)
  br label %look
done:
  ret ptr %code
}

; Runs the kernel without the GIL. Returns false, with an exception set, if it did not finish.
define i1 @hybrid_run(ptr %code.at, ptr %arguments, ptr %results, i64 %threads) nounwind noinline {
  %call = alloca %Call, align 64
  %code = load %Code, ptr %code.at
  %kernel = extractvalue %Code %code, 0
  %raiser = extractvalue %Code %code, 1
  %tallies = extractvalue %Code %code, 2
  %self = call i64 @this_thread()
  %state = call ptr @PyEval_SaveThread()
  %with.threads = insertvalue { i64, i64, ptr, ptr, ptr } { i64 0, i64 0, ptr null, ptr @interrupted, ptr @print }, i64 %threads, 1
  %head = insertvalue { i64, i64, ptr, ptr, ptr } %with.threads, ptr %tallies, 2
  store { i64, i64, ptr, ptr, ptr } %head, ptr %call
  %with.code = insertvalue { ptr, ptr, i64, i64, i64 } zeroinitializer, ptr %code.at, 0
  %with.state = insertvalue { ptr, ptr, i64, i64, i64 } %with.code, ptr %state, 1
  %tail = insertvalue { ptr, ptr, i64, i64, i64 } %with.state, i64 %self, 2
  %tail.at = getelementptr %Call, ptr %call, i64 0, i32 1
  store { ptr, ptr, i64, i64, i64 } %tail, ptr %tail.at
  %status = call i64 %kernel(ptr %call, ptr %arguments, ptr %results)
  call void @PyEval_RestoreThread(ptr %state)
  %faulted = icmp sgt i64 %status, 0
  br i1 %faulted, label %raise, label %done
raise:
  %values = getelementptr %Context, ptr %call, i64 0, i32 5
  call ptr (ptr, ptr, ...) @PyObject_CallFunction(ptr %raiser, ptr @two_words, i64 %status, ptr %values)
  br label %done
done:
  %finished = icmp eq i64 %status, 0
  ret i1 %finished
}
