; What kernels call, apart from the pool. Follows the system's files.

; One for each call, shared by its threads.
%Context = type {
  i64,          ; 0 status: 0, the number of the site that faulted, or -1 if the host asked to stop
  i64,          ; 1 threads that the call may use
  ptr,          ; 2 tallies, and before them the code of each piece, or null
  ptr,          ; 3 i1 interrupted(context), or null; called from any thread
  ptr,          ; 4 i1 print(context, site, values), true on failure
  [32 x i64],   ; 5 the values that the fault's message shows
  [32 x i64]    ; 6 where later faults put theirs
}

declare ptr @malloc(i64)
declare ptr @calloc(i64, i64)
declare void @free(ptr)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
declare i64 @llvm.abs.i64(i64, i1)
declare i64 @llvm.smin.i64(i64, i64)
declare i64 @llvm.smax.i64(i64, i64)

; ---- Faults

; Stops the call. Returns where to put the message's values; the first fault is the one reported.
define ptr @hybrid_fault(ptr %context, i64 %site) nounwind {
  %exchange = cmpxchg ptr %context, i64 0, i64 %site seq_cst seq_cst
  %first = extractvalue { i64, i1 } %exchange, 1
  %kept = getelementptr %Context, ptr %context, i64 0, i32 5
  %dropped = getelementptr %Context, ptr %context, i64 0, i32 6
  %values = select i1 %first, ptr %kept, ptr %dropped
  ret ptr %values
}

define internal i64 @stop_if(ptr %context, i1 %wanted) nounwind alwaysinline {
  br i1 %wanted, label %stop, label %done
stop:
  store atomic i64 -1, ptr %context seq_cst, align 8
  br label %done
done:
  %status = load atomic i64, ptr %context seq_cst, align 8
  ret i64 %status
}

; Returns the status, after giving the host a chance to stop the call.
define i64 @hybrid_poll(ptr %context) nounwind {
entry:
  %field = getelementptr %Context, ptr %context, i64 0, i32 3
  %interrupted = load ptr, ptr %field
  %absent = icmp eq ptr %interrupted, null
  br i1 %absent, label %done, label %ask
ask:
  %answer = call i1 %interrupted(ptr %context)
  br label %done
done:
  %wanted = phi i1 [ false, %entry ], [ %answer, %ask ]
  %status = call i64 @stop_if(ptr %context, i1 %wanted)
  ret i64 %status
}

define i64 @hybrid_print(ptr %context, i64 %site, ptr %values) nounwind {
  %field = getelementptr %Context, ptr %context, i64 0, i32 4
  %print = load ptr, ptr %field
  %failed = call i1 %print(ptr %context, i64 %site, ptr %values)
  %status = call i64 @stop_if(ptr %context, i1 %failed)
  ret i64 %status
}

; ---- Memory
;
; A block is known by its data, which starts a cache line and has this header just before it.
; An *owner* is a block, null, 2 * position + 1 for a parameter, or 1 + the address of an array in a list.
; Only one thread at a time counts a block.
%Header = type {
  ptr,   ; 0 what malloc returned
  i64,   ; 1 references
  i64,   ; 2 bytes in use
  i64,   ; 3 bytes available
  ptr,   ; 4 for the host: its object that holds a reference to the block
  i64    ; 5 of a shelf: the bytes of each place, which begins with an owner
}

define internal ptr @new_block(i64 %size, i1 %zeroed) nounwind {
entry:
  %padded = add i64 %size, 128
  br i1 %zeroed, label %clean, label %dirty
clean:
  %cleaned = call ptr @calloc(i64 %padded, i64 1)
  br label %got
dirty:
  %uncleaned = call ptr @malloc(i64 %padded)
  br label %got
got:
  %raw = phi ptr [ %cleaned, %clean ], [ %uncleaned, %dirty ]
  %failed = icmp eq ptr %raw, null
  br i1 %failed, label %none, label %place
none:
  ret ptr null
place:
  %address = ptrtoint ptr %raw to i64
  %past = and i64 %address, 63
  %skip = sub i64 128, %past
  %data = getelementptr i8, ptr %raw, i64 %skip
  %header = getelementptr %Header, ptr %data, i64 -1
  %with.raw = insertvalue %Header { ptr null, i64 1, i64 0, i64 0, ptr null, i64 0 }, ptr %raw, 0
  %with.used = insertvalue %Header %with.raw, i64 %size, 2
  %whole = insertvalue %Header %with.used, i64 %size, 3
  store %Header %whole, ptr %header
  %large = icmp uge i64 %size, 4194304
  br i1 %large, label %advise, label %done
advise:
  %next.page = add i64 %address, 4095
  %page = and i64 %next.page, -4096
  %start = inttoptr i64 %page to ptr
  %length = sub i64 %size, 4096
  call void @prefer_large_pages(ptr %start, i64 %length)
  br label %done
done:
  ret ptr %data
}

define internal i1 @is_block(ptr %owner) nounwind alwaysinline {
  %bits = ptrtoint ptr %owner to i64
  %odd = trunc i64 %bits to i1
  %some = icmp ne i64 %bits, 0
  %block = select i1 %odd, i1 false, i1 %some
  ret i1 %block
}

; Returns the new count, or 1 for an owner that is not counted.
define internal i64 @count(ptr %owner, i64 %change) nounwind alwaysinline {
  %counted = call i1 @is_block(ptr %owner)
  br i1 %counted, label %block, label %other
block:
  %field = getelementptr %Header, ptr %owner, i64 -1, i32 1
  %old = load i64, ptr %field
  %new = add i64 %old, %change
  store i64 %new, ptr %field
  ret i64 %new
other:
  ret i64 1
}

define internal void @free_block(ptr %data) nounwind noinline {
entry:
  %at = getelementptr %Header, ptr %data, i64 -1
  %header = load %Header, ptr %at
  %raw = extractvalue %Header %header, 0
  %used = extractvalue %Header %header, 2
  %place = extractvalue %Header %header, 5
  %is.shelf = icmp ne i64 %place, 0
  br i1 %is.shelf, label %next, label %done
next:
  %offset = phi i64 [ 0, %entry ], [ %offset.1, %clear ]
  %more = icmp ult i64 %offset, %used
  br i1 %more, label %clear, label %done
clear:
  %owner.at = getelementptr i8, ptr %data, i64 %offset
  %owner = load ptr, ptr %owner.at
  call void @hybrid_release(ptr %owner)
  %offset.1 = add i64 %offset, %place
  br label %next
done:
  call void @free(ptr %raw)
  ret void
}

; Returns a block with so many empty places, or null.
define ptr @hybrid_new_shelf(i64 %count, i64 %place) nounwind {
entry:
  %possible = icmp ult i64 %count, 281474976710656
  br i1 %possible, label %ask, label %done
ask:
  %size = mul i64 %count, %place
  %data = call ptr @new_block(i64 %size, i1 true)
  %failed = icmp eq ptr %data, null
  br i1 %failed, label %done, label %mark
mark:
  %field = getelementptr %Header, ptr %data, i64 -1, i32 5
  store i64 %place, ptr %field
  ret ptr %data
done:
  ret ptr null
}

define void @hybrid_retain(ptr %owner) nounwind {
  call i64 @count(ptr %owner, i64 1)
  ret void
}

define void @hybrid_release(ptr %owner) nounwind {
  %left = call i64 @count(ptr %owner, i64 -1)
  %last = icmp eq i64 %left, 0
  br i1 %last, label %free, label %done
free:
  call void @free_block(ptr %owner)
  br label %done
done:
  ret void
}

; Gives up %old and returns a block, or null. Scratch in a loop gets its last block back if that fits snugly.
define ptr @hybrid_allocate(ptr %old, i64 %size, i64 %zero) nounwind {
  %zeroed = icmp ne i64 %zero, 0
  %counted = call i1 @is_block(ptr %old)
  br i1 %counted, label %inspect, label %new
inspect:
  %at = getelementptr %Header, ptr %old, i64 -1
  %header = load %Header, ptr %at
  %references = extractvalue %Header %header, 1
  %available = extractvalue %Header %header, 3
  %spare = sub i64 %available, %size
  %snug = icmp ule i64 %spare, 4096
  %alone = icmp eq i64 %references, 1
  %usable = and i1 %snug, %alone
  br i1 %usable, label %reuse, label %new
reuse:
  %used = getelementptr %Header, ptr %at, i64 0, i32 2
  store i64 %size, ptr %used
  br i1 %zeroed, label %clear, label %reused
clear:
  call void @llvm.memset.p0.i64(ptr %old, i8 0, i64 %size, i1 false)
  br label %reused
reused:
  ret ptr %old
new:
  call void @hybrid_release(ptr %old)
  %data = call ptr @new_block(i64 %size, i1 %zeroed)
  ret ptr %data
}

; ---- Overlap. A descriptor is these words: data, shape, strides in bytes.

define internal { i64, i64 } @axis_of(ptr %descriptor, i64 %rank, i64 %axis) nounwind alwaysinline {
  %shape = getelementptr i64, ptr %descriptor, i64 1
  %extent.at = getelementptr i64, ptr %shape, i64 %axis
  %stride.at = getelementptr i64, ptr %extent.at, i64 %rank
  %extent = load i64, ptr %extent.at
  %stride = load i64, ptr %stride.at
  %half = insertvalue { i64, i64 } poison, i64 %extent, 0
  %both = insertvalue { i64, i64 } %half, i64 %stride, 1
  ret { i64, i64 } %both
}

; The first address and the one past the last; zeros for an empty array.
define internal { i64, i64 } @reach(ptr %descriptor, i64 %rank, i64 %size) nounwind noinline {
entry:
  %data = load i64, ptr %descriptor
  %end = add i64 %data, %size
  br label %next
next:
  %axis = phi i64 [ 0, %entry ], [ %axis.1, %grow ]
  %low = phi i64 [ %data, %entry ], [ %low.1, %grow ]
  %high = phi i64 [ %end, %entry ], [ %high.1, %grow ]
  %more = icmp slt i64 %axis, %rank
  br i1 %more, label %look, label %done
look:
  %pair = call { i64, i64 } @axis_of(ptr %descriptor, i64 %rank, i64 %axis)
  %extent = extractvalue { i64, i64 } %pair, 0
  %stride = extractvalue { i64, i64 } %pair, 1
  %is.empty = icmp eq i64 %extent, 0
  br i1 %is.empty, label %empty, label %grow
grow:
  %last = sub i64 %extent, 1
  %span = mul i64 %last, %stride
  %down = call i64 @llvm.smin.i64(i64 %span, i64 0)
  %up = call i64 @llvm.smax.i64(i64 %span, i64 0)
  %low.1 = add i64 %low, %down
  %high.1 = add i64 %high, %up
  %axis.1 = add i64 %axis, 1
  br label %next
empty:
  ret { i64, i64 } zeroinitializer
done:
  %half = insertvalue { i64, i64 } poison, i64 %low, 0
  %both = insertvalue { i64, i64 } %half, i64 %high, 1
  ret { i64, i64 } %both
}

define i1 @hybrid_disjoint(ptr %a, i64 %a.rank, i64 %a.size, ptr %b, i64 %b.rank, i64 %b.size) nounwind {
  %a.reach = call { i64, i64 } @reach(ptr %a, i64 %a.rank, i64 %a.size)
  %b.reach = call { i64, i64 } @reach(ptr %b, i64 %b.rank, i64 %b.size)
  %a.low = extractvalue { i64, i64 } %a.reach, 0
  %a.high = extractvalue { i64, i64 } %a.reach, 1
  %b.low = extractvalue { i64, i64 } %b.reach, 0
  %b.high = extractvalue { i64, i64 } %b.reach, 1
  %before = icmp ule i64 %a.high, %b.low
  %after = icmp ule i64 %b.high, %a.low
  %apart = or i1 %before, %after
  ret i1 %apart
}

; The table has a descriptor, a rank and an element size for each array. Tests each leading one against all after it.
define i1 @hybrid_all_disjoint(ptr %table, i64 %count, i64 %leading) nounwind {
entry:
  br label %pair
pair:
  %i = phi i64 [ 0, %entry ], [ %i.next, %advance ]
  %j = phi i64 [ 1, %entry ], [ %j.next, %advance ]
  %is.leading = icmp ult i64 %i, %leading
  %has.other = icmp ult i64 %j, %count
  %more = and i1 %is.leading, %has.other
  br i1 %more, label %test, label %done
test:
  %a.at = getelementptr { ptr, i64, i64 }, ptr %table, i64 %i
  %b.at = getelementptr { ptr, i64, i64 }, ptr %table, i64 %j
  %a.row = load { ptr, i64, i64 }, ptr %a.at
  %b.row = load { ptr, i64, i64 }, ptr %b.at
  %a = extractvalue { ptr, i64, i64 } %a.row, 0
  %a.rank = extractvalue { ptr, i64, i64 } %a.row, 1
  %a.size = extractvalue { ptr, i64, i64 } %a.row, 2
  %b = extractvalue { ptr, i64, i64 } %b.row, 0
  %b.rank = extractvalue { ptr, i64, i64 } %b.row, 1
  %b.size = extractvalue { ptr, i64, i64 } %b.row, 2
  %apart = call i1 @hybrid_disjoint(ptr %a, i64 %a.rank, i64 %a.size, ptr %b, i64 %b.rank, i64 %b.size)
  br i1 %apart, label %advance, label %done
advance:
  %j.on = add i64 %j, 1
  %wraps = icmp eq i64 %j.on, %count
  %carry = zext i1 %wraps to i64
  %i.next = add i64 %i, %carry
  %j.first = add i64 %i.next, 1
  %j.next = select i1 %wraps, i64 %j.first, i64 %j.on
  br label %pair
done:
  %answer = xor i1 %more, true
  ret i1 %answer
}

; True if each axis steps over all that the other axes with no larger a stride can reach.
define i1 @hybrid_distinct(ptr %descriptor, i64 %rank, i64 %size) nounwind {
entry:
  br label %next
next:
  %axis = phi i64 [ 0, %entry ], [ %axis.1, %look ], [ %axis.1, %judge ]
  %axis.1 = add i64 %axis, 1
  %more = icmp slt i64 %axis, %rank
  br i1 %more, label %look, label %yes
look:
  %pair = call { i64, i64 } @axis_of(ptr %descriptor, i64 %rank, i64 %axis)
  %extent = extractvalue { i64, i64 } %pair, 0
  %signed = extractvalue { i64, i64 } %pair, 1
  %stride = call i64 @llvm.abs.i64(i64 %signed, i1 false)
  switch i64 %extent, label %others [ i64 0, label %yes  i64 1, label %next ]
others:
  %other = phi i64 [ 0, %look ], [ %other.1, %others ]
  %covered = phi i64 [ %size, %look ], [ %covered.1, %others ]
  %other.pair = call { i64, i64 } @axis_of(ptr %descriptor, i64 %rank, i64 %other)
  %other.extent = extractvalue { i64, i64 } %other.pair, 0
  %other.signed = extractvalue { i64, i64 } %other.pair, 1
  %other.stride = call i64 @llvm.abs.i64(i64 %other.signed, i1 false)
  %last = sub i64 %other.extent, 1
  %span = mul i64 %last, %other.stride
  %finer = icmp ule i64 %other.stride, %stride
  %differs = icmp ne i64 %other, %axis
  %counts = and i1 %finer, %differs
  %added = select i1 %counts, i64 %span, i64 0
  %covered.1 = add i64 %covered, %added
  %other.1 = add i64 %other, 1
  %again = icmp slt i64 %other.1, %rank
  br i1 %again, label %others, label %judge
judge:
  %clears = icmp sge i64 %stride, %covered.1
  br i1 %clears, label %next, label %no
no:  ; unless the array is empty
  %ends = call { i64, i64 } @reach(ptr %descriptor, i64 %rank, i64 %size)
  %high = extractvalue { i64, i64 } %ends, 1
  %is.empty = icmp eq i64 %high, 0
  ret i1 %is.empty
yes:
  ret i1 true
}

; Sets the strides of %new, whose shape has as many elements, to those of a view. False if there can be none.
; From the last axes on, old ones are merged into a run until the next new extent divides what is left of that.
define i1 @hybrid_restride(ptr %old, i64 %old.rank, i64 %size, ptr %new, i64 %new.rank) nounwind {
entry:
  %ends = call { i64, i64 } @reach(ptr %old, i64 %old.rank, i64 %size)
  %high = extractvalue { i64, i64 } %ends, 1
  %is.empty = icmp eq i64 %high, 0
  %shape = getelementptr i64, ptr %new, i64 1
  br label %next
next:
  %new.left = phi i64 [ %new.rank, %entry ], [ %new.axis, %give ], [ %new.left, %merge ]
  %old.left = phi i64 [ %old.rank, %entry ], [ %old.left, %give ], [ %old.axis, %merge ]
  %run = phi i64 [ 1, %entry ], [ %rest, %give ], [ %longer, %merge ]
  %stride = phi i64 [ %size, %entry ], [ %coarser, %give ], [ %stride.1, %merge ]
  %more = icmp sgt i64 %new.left, 0
  br i1 %more, label %look, label %done
look:
  %new.axis = sub i64 %new.left, 1
  %extent.at = getelementptr i64, ptr %shape, i64 %new.axis
  %written = load i64, ptr %extent.at
  %extent = select i1 %is.empty, i64 1, i64 %written
  %excess = urem i64 %run, %extent
  %divides = icmp eq i64 %excess, 0
  br i1 %divides, label %give, label %merge
give:
  %stride.at = getelementptr i64, ptr %extent.at, i64 %new.rank
  store i64 %stride, ptr %stride.at
  %coarser = mul i64 %stride, %extent
  %rest = udiv i64 %run, %extent
  br label %next
merge:
  %old.axis = sub i64 %old.left, 1
  %pair = call { i64, i64 } @axis_of(ptr %old, i64 %old.rank, i64 %old.axis)
  %old.extent = extractvalue { i64, i64 } %pair, 0
  %old.stride = extractvalue { i64, i64 } %pair, 1
  %is.first = icmp eq i64 %run, 1
  %is.single = icmp eq i64 %old.extent, 1
  %span = mul i64 %stride, %run
  %follows = icmp eq i64 %old.stride, %span
  %is.free = or i1 %is.first, %is.single
  %joins = or i1 %is.free, %follows
  %stride.1 = select i1 %is.first, i64 %old.stride, i64 %stride
  %longer = mul i64 %run, %old.extent
  br i1 %joins, label %next, label %done
done:
  %answer = xor i1 %more, true
  ret i1 %answer
}

; ---- Integer functions that need a loop. Operands are unsigned, and results wrap.

define i64 @hybrid_power(i64 %base, i64 %exponent) nounwind {
entry:
  br label %square
square:
  %factor = phi i64 [ %base, %entry ], [ %factor.1, %square ]
  %bits = phi i64 [ %exponent, %entry ], [ %bits.1, %square ]
  %product = phi i64 [ 1, %entry ], [ %product.1, %square ]
  %odd = trunc i64 %bits to i1
  %used = select i1 %odd, i64 %factor, i64 1
  %product.1 = mul i64 %product, %used
  %factor.1 = mul i64 %factor, %factor
  %bits.1 = lshr i64 %bits, 1
  %more = icmp ne i64 %bits.1, 0
  br i1 %more, label %square, label %done
done:
  ret i64 %product.1
}

define i64 @hybrid_gcd(i64 %x, i64 %y) nounwind {
entry:
  br label %test
test:
  %a = phi i64 [ %x, %entry ], [ %b, %divide ]
  %b = phi i64 [ %y, %entry ], [ %rest, %divide ]
  %ended = icmp eq i64 %b, 0
  br i1 %ended, label %done, label %divide
divide:
  %rest = urem i64 %a, %b
  br label %test
done:
  ret i64 %a
}
