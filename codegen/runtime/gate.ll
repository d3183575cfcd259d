; The way from Python into a kernel. Follows call.ll and with_gil.ll. hybrid/runtime/gate.py writes its plans.

%Ndarray = type { %Object, ptr, i32, ptr, ptr, ptr, ptr, i32, ptr, ptr, ptr }
                 ; 1 data, 2 rank, 3 shape, 4 strides, 5 base, 6 dtype, 7 flags, 10 memory handler
%Dtype = type { %Object, ptr, i8, i8, i8, i8, i32, i64, i64 }     ; 2 kind, 4 byte order, 8 item size
%Settings = type { i64, i64, i64 }  ; threads, whether anybody is emulating, the most of PyTorch's that we follow

; A plan is this, then its probes, then its results.
%Plan = type {
  %Code, ; 0 for any layout
  i64,   ; 1 number of Python arguments
  i64,   ; 2 number of probes
  i64,   ; 3 number of results
  i64,   ; 4 words of arguments or of results, whichever are more
  ptr,   ; 5 makes the return value from the tuple of results; null if it is the only result, or None
  i64,   ; 6 elements that make an array large, a power of two
  ptr    ; 7 the routes of calls that have a large array
}

; This is followed by a %Place for each array, and then by the routes: a %Code, and a fingerprint for each array.
%Routes = type { i64, i64, i64 }                     ; arrays, routes, whether any other call gets the plan's own code
%Place = type { i64, i64 }                           ; first word among the arguments, format: see @accept_array
%Probe = type { i64, ptr, ptr, i64, ptr, i64, i64 }  ; source and 2 operands, expectation and 3: see @fetch and @accept
%Result = type { i64, ptr, i64 }                     ; kind, dtype, rank: see @convert

; Filled in by gate.py.
@hybrid_settings = global ptr null
@hybrid_modules = global ptr null         ; sys.modules, until PyTorch has been found in it
@hybrid_torch_name = global ptr null
@hybrid_ask_torch = global ptr null       ; gives its thread count, or 0
@hybrid_missing = global ptr null
@hybrid_ndarray_type = global ptr null
@hybrid_byte_dtype = global ptr null
@hybrid_new_array = global ptr null       ; PyArray_NewFromDescr
@hybrid_set_base = global ptr null        ; PyArray_SetBaseObject
@hybrid_new_scalar = global ptr null      ; PyArray_Scalar
@hybrid_handler_capsule = global ptr null ; holds @hybrid_handler

@_Py_NoneStruct = external global %Object
@_Py_TrueStruct = external global %Object

declare void @Py_IncRef(ptr)
declare i64 @PyTuple_Size(ptr)
declare ptr @PyTuple_New(i64)
declare ptr @PyTuple_GetItem(ptr, i64)
declare i32 @PyTuple_SetItem(ptr, i64, ptr)
declare ptr @PyBytes_AsString(ptr)
declare ptr @PyCell_Get(ptr)
declare ptr @PyObject_GetAttr(ptr, ptr)
declare ptr @PyObject_GetItem(ptr, ptr)
declare ptr @PyList_New(i64)
declare i32 @PyList_SetItem(ptr, i64, ptr)
declare i32 @PyObject_RichCompareBool(ptr, ptr, i32)
declare ptr @PyObject_Vectorcall(ptr, ptr, i64, ptr)
declare ptr @PyObject_CallOneArg(ptr, ptr)
declare ptr @PyObject_CallNoArgs(ptr)
declare i64 @PyLong_AsLongLongAndOverflow(ptr, ptr)
declare ptr @PyLong_FromLongLong(i64)
declare ptr @PyFloat_FromDouble(double)
declare ptr @PyBool_FromLong(i64)
declare void @PyErr_Clear()
declare i32 @memcmp(ptr, ptr, i64)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)

; ---- A NumPy memory handler, so that an array can own a block as it would its own memory

@hybrid_handler = constant { [7 x i8], [120 x i8], i8, ptr, ptr, ptr, ptr, ptr } {
  [7 x i8] c"hybrid\00", [120 x i8] zeroinitializer, i8 1,
  ptr null, ptr @numpy_malloc, ptr @numpy_calloc, ptr @numpy_realloc, ptr @numpy_free
}

define internal ptr @numpy_malloc(ptr %unused, i64 %size) nounwind {
  %data = call ptr @hybrid_allocate(ptr null, i64 %size, i64 0) noinline
  ret ptr %data
}

define internal ptr @numpy_calloc(ptr %unused, i64 %count, i64 %item) nounwind {
  %size = mul i64 %count, %item
  %data = call ptr @hybrid_allocate(ptr null, i64 %size, i64 1) noinline
  ret ptr %data
}

define internal ptr @numpy_realloc(ptr %unused, ptr %old, i64 %size) nounwind {
  %new = call ptr @numpy_malloc(ptr null, i64 %size)
  %failed = icmp eq ptr %new, null
  br i1 %failed, label %done, label %move
move:
  %field = getelementptr %Header, ptr %old, i64 -1, i32 2
  %used = load i64, ptr %field
  %kept = call i64 @llvm.smin.i64(i64 %used, i64 %size)
  call void @llvm.memcpy.p0.p0.i64(ptr %new, ptr %old, i64 %kept, i1 false)
  call void @hybrid_release(ptr %old)
  br label %done
done:
  ret ptr %new
}

define internal void @numpy_free(ptr %unused, ptr %data, i64 %size) nounwind {
  call void @hybrid_release(ptr %data)
  ret void
}

; ---- Arguments

; A new reference to the probe's object, or to the marker for a missing one.
define internal ptr @fetch(%Probe %probe, ptr %args, ptr %seen) nounwind alwaysinline {
start:
  %source = extractvalue %Probe %probe, 0
  %holder = extractvalue %Probe %probe, 1
  %key = extractvalue %Probe %probe, 2
  %position = ptrtoint ptr %holder to i64
  switch i64 %source, label %part [
    i64 0, label %argument  i64 1, label %global  i64 2, label %cell  i64 8, label %member  i64 9, label %borrowed
  ]
argument:
  %at = getelementptr ptr, ptr %args, i64 %position
  %given = load ptr, ptr %at
  br label %borrowed
global:
  %entry = call ptr @from_dict(ptr %holder, ptr %key)
  br label %optional
member:
  %inherited = call ptr @from_class(ptr %holder, ptr %key)
  br label %optional
optional:
  %looked.up = phi ptr [ %entry, %global ], [ %inherited, %member ]
  %is.absent = icmp eq ptr %looked.up, null
  br i1 %is.absent, label %missing, label %present
present:
  ret ptr %looked.up
cell:
  %content = call ptr @PyCell_Get(ptr %holder)
  br label %owned
part:
  %parent.at = getelementptr ptr, ptr %seen, i64 %position
  %parent = load ptr, ptr %parent.at
  %index = ptrtoint ptr %key to i64
  switch i64 %source, label %keyed [ i64 5, label %read  i64 6, label %held  i64 7, label %listed ]
read:
  %computed = call ptr @PyObject_CallOneArg(ptr %key, ptr %parent)
  br label %owned
listed:  ; past any `__getitem__`
  %member.of.list = call ptr @from_list(ptr %parent, i64 %index)
  br label %owned
held:  ; likewise, in a tuple
  %item = call ptr @PyTuple_GetItem(ptr %parent, i64 %index)
  %no.item = icmp eq ptr %item, null
  br i1 %no.item, label %clear, label %borrowed
keyed:
  %is.attribute = icmp eq i64 %source, 3
  %getter = select i1 %is.attribute, ptr @PyObject_GetAttr, ptr @PyObject_GetItem
  %got = call ptr %getter(ptr %parent, ptr %key)
  br label %owned
owned:
  %new = phi ptr [ %content, %cell ], [ %got, %keyed ], [ %computed, %read ], [ %member.of.list, %listed ]
  %failed = icmp eq ptr %new, null
  br i1 %failed, label %clear, label %found
found:
  ret ptr %new
clear:
  call void @PyErr_Clear()
  br label %missing
missing:
  %marker = load ptr, ptr @hybrid_missing
  br label %borrowed
borrowed:
  %object = phi ptr [ %given, %argument ], [ %marker, %missing ], [ %item, %held ], [ %holder, %start ]
  call void @Py_IncRef(ptr %object)
  ret ptr %object
}

; %format holds, from the lowest byte up: dtype kind, item size, whether the last stride is 1, and the rank.
; Sets the bits of its number of elements in %sizes. Returns the words written, or -1.
define internal i64 @accept_array(ptr %object, i64 %format, i64 %flags.needed, ptr %words, ptr %sizes) nounwind alwaysinline {
entry:
  %array = load %Ndarray, ptr %object
  %data = extractvalue %Ndarray %array, 1
  %rank.short = extractvalue %Ndarray %array, 2
  %shape = extractvalue %Ndarray %array, 3
  %strides = extractvalue %Ndarray %array, 4
  %dtype.at = extractvalue %Ndarray %array, 6
  %flags.short = extractvalue %Ndarray %array, 7
  %dtype = load %Dtype, ptr %dtype.at
  %kind.short = extractvalue %Dtype %dtype, 2
  %order = extractvalue %Dtype %dtype, 4
  %size = extractvalue %Dtype %dtype, 8
  %rank = zext i32 %rank.short to i64
  %rank.needed = lshr i64 %format, 24
  %rank.right = icmp eq i64 %rank, %rank.needed
  store ptr %data, ptr %words
  br i1 %rank.right, label %next, label %refuse
next:
  %axis = phi i64 [ 0, %entry ], [ %axis.1, %copy ]
  %unit = phi i1 [ true, %entry ], [ %unit.1, %copy ]
  %elements = phi i64 [ 1, %entry ], [ %elements.1, %copy ]
  %more = icmp slt i64 %axis, %rank
  br i1 %more, label %copy, label %judge
copy:
  %axis.1 = add i64 %axis, 1
  %extent.from = getelementptr i64, ptr %shape, i64 %axis
  %stride.from = getelementptr i64, ptr %strides, i64 %axis
  %extent.to = getelementptr i64, ptr %words, i64 %axis.1
  %stride.to = getelementptr i64, ptr %extent.to, i64 %rank
  %extent = load i64, ptr %extent.from
  %stride = load i64, ptr %stride.from
  store i64 %extent, ptr %extent.to
  store i64 %stride, ptr %stride.to
  %short = icmp sle i64 %extent, 1
  %dense = icmp eq i64 %stride, %size
  %unit.1 = or i1 %short, %dense
  %elements.1 = mul i64 %elements, %extent
  br label %next
judge:
  %code = extractvalue %Dtype %dtype, 3
  %is.foreign = icmp eq i8 %kind.short, 86  ; 'V', which bfloat16 shares with records
  %kind.exact = select i1 %is.foreign, i8 %code, i8 %kind.short
  %kind = zext i8 %kind.exact to i64
  %size.placed = shl i64 %size, 8
  %unit.placed = select i1 %unit, i64 65536, i64 0
  %element = or i64 %kind, %size.placed
  %layout = or i64 %element, %unit.placed
  %layout.needed = and i64 %format, 16777215
  %layout.right = icmp eq i64 %layout, %layout.needed
  %flags = zext i32 %flags.short to i64
  %flags.had = and i64 %flags, %flags.needed
  %flags.right = icmp eq i64 %flags.had, %flags.needed
  %native = icmp ne i8 %order, 62  ; '>'
  %usable = and i1 %flags.right, %native
  %right = and i1 %usable, %layout.right
  br i1 %right, label %done, label %refuse
done:
  %sizes.before = load i64, ptr %sizes
  %sizes.after = or i64 %sizes.before, %elements
  store i64 %sizes.after, ptr %sizes
  %fields = shl i64 %rank, 1
  %written = add i64 %fields, 1
  ret i64 %written
refuse:
  ret i64 -1
}

; Tests the probe's expectation and writes the input, if it is one. Returns the words written, or -1.
define internal i64 @accept(%Probe %probe, ptr %object, ptr %words, ptr %sizes) nounwind alwaysinline {
entry:
  %overflow = alloca i32
  %expectation = extractvalue %Probe %probe, 3
  %model = extractvalue %Probe %probe, 4
  %detail = extractvalue %Probe %probe, 5
  %flags = extractvalue %Probe %probe, 6
  %type.at = getelementptr %Object, ptr %object, i64 0, i32 1
  %type = load ptr, ptr %type.at
  %identical = icmp eq ptr %object, %model
  switch i64 %expectation, label %typed [ i64 0, label %constant  i64 1, label %value  i64 2, label %array ]
constant:
  br i1 %identical, label %holds, label %refuse
value:
  br i1 %identical, label %holds, label %value.type
value.type:
  %model.type.at = getelementptr %Object, ptr %model, i64 0, i32 1
  %model.type = load ptr, ptr %model.type.at
  %alike = icmp eq ptr %type, %model.type
  br i1 %alike, label %value.compare, label %refuse
value.compare:
  %equal = call i32 @PyObject_RichCompareBool(ptr %object, ptr %model, i32 2)
  %is.equal = icmp eq i32 %equal, 1
  br i1 %is.equal, label %holds, label %refuse
typed:
  %type.right = icmp eq ptr %type, %model
  br i1 %type.right, label %instance, label %refuse
instance:
  switch i64 %expectation, label %holds [
    i64 3, label %array  i64 4, label %length  i64 5, label %int  i64 6, label %bool  i64 7, label %boxed
  ]
array:
  %written = call i64 @accept_array(ptr %object, i64 %detail, i64 %flags, ptr %words, ptr %sizes)
  ret i64 %written
length:  ; of a tuple, a list or a dict, which all keep it right after the header
  %count.at = getelementptr %Object, ptr %object, i64 1
  %count = load i64, ptr %count.at
  %count.right = icmp eq i64 %count, %detail
  br i1 %count.right, label %holds, label %refuse
int:
  %number = call i64 @PyLong_AsLongLongAndOverflow(ptr %object, ptr %overflow)
  store i64 %number, ptr %words
  %overflowed = load i32, ptr %overflow
  %fits = icmp eq i32 %overflowed, 0
  br i1 %fits, label %scalar, label %refuse
bool:
  %truth = icmp eq ptr %object, @_Py_TrueStruct
  %truth.word = zext i1 %truth to i64
  store i64 %truth.word, ptr %words
  br label %scalar
boxed:  ; a float or a NumPy scalar, whose value follows the object's header
  %payload = getelementptr %Object, ptr %object, i64 1
  call void @llvm.memcpy.p0.p0.i64(ptr %words, ptr %payload, i64 %detail, i1 false)
  br label %scalar
scalar:
  ret i64 1
holds:
  ret i64 0
refuse:
  ret i64 -1
}

; ---- Layouts

; All of an array's fingerprint but its twin, or -1 if it is not large. See Note [Fingerprints] in fingerprints.py.
define internal i64 @fingerprint(ptr %descriptor, i64 %rank, i64 %size, i64 %large) nounwind alwaysinline {
entry:
  br label %next
next:  ; The row is the moving axis of least stride so far, and the pitch is the least stride of the others.
  %axis = phi i64 [ 0, %entry ], [ %axis.1, %note ]
  %elements = phi i64 [ 1, %entry ], [ %elements.1, %note ]
  %digits = phi i64 [ 0, %entry ], [ %digits.1, %note ]
  %row.extent = phi i64 [ 0, %entry ], [ %row.extent.1, %note ]
  %row.stride = phi i64 [ 9223372036854775807, %entry ], [ %row.stride.1, %note ]
  %pitch = phi i64 [ 9223372036854775807, %entry ], [ %pitch.1, %note ]
  %more = icmp slt i64 %axis, %rank
  br i1 %more, label %look, label %judge
look:
  %axis.1 = add i64 %axis, 1
  %pair = call { i64, i64 } @axis_of(ptr %descriptor, i64 %rank, i64 %axis)
  %extent = extractvalue { i64, i64 } %pair, 0
  %stride = extractvalue { i64, i64 } %pair, 1
  %step = call i64 @llvm.abs.i64(i64 %stride, i1 false)
  br label %later
later:
  %other = phi i64 [ %axis.1, %look ], [ %other.1, %compare ]
  %wider = phi i64 [ 0, %look ], [ %wider.1, %compare ]
  %has.other = icmp slt i64 %other, %rank
  br i1 %has.other, label %compare, label %note
compare:
  %other.1 = add i64 %other, 1
  %other.pair = call { i64, i64 } @axis_of(ptr %descriptor, i64 %rank, i64 %other)
  %other.extent = extractvalue { i64, i64 } %other.pair, 0
  %other.stride = extractvalue { i64, i64 } %other.pair, 1
  %other.step = call i64 @llvm.abs.i64(i64 %other.stride, i1 false)
  %other.moves = icmp sgt i64 %other.extent, 1
  %is.wider = icmp ugt i64 %other.step, %step
  %counts = and i1 %other.moves, %is.wider
  %counted = zext i1 %counts to i64
  %wider.1 = add i64 %wider, %counted
  br label %later
note:
  %elements.1 = mul i64 %elements, %extent
  %single = icmp eq i64 %extent, 1
  %repeats = icmp eq i64 %stride, 0
  %unless.single = select i1 %repeats, i64 8, i64 %wider
  %digit = select i1 %single, i64 9, i64 %unless.single
  %shifted = shl i64 %digits, 4
  %digits.1 = or i64 %shifted, %digit
  %still = or i1 %single, %repeats
  %moves = xor i1 %still, true
  %row.step = call i64 @llvm.abs.i64(i64 %row.stride, i1 false)
  %pitch.step = call i64 @llvm.abs.i64(i64 %pitch, i1 false)
  %under.row = icmp ule i64 %step, %row.step
  %under.pitch = icmp ule i64 %step, %pitch.step
  %is.row = and i1 %moves, %under.row
  %is.pitch = and i1 %moves, %under.pitch
  %row.extent.1 = select i1 %is.row, i64 %extent, i64 %row.extent
  %row.stride.1 = select i1 %is.row, i64 %stride, i64 %row.stride
  %unless.row = select i1 %is.pitch, i64 %stride, i64 %pitch
  %pitch.1 = select i1 %is.row, i64 %row.stride, i64 %unless.row
  br label %next
judge:
  %has.rows = icmp sgt i64 %rank, 1
  %few = icmp sle i64 %row.extent, 4
  %is.short = and i1 %has.rows, %few
  %short = select i1 %is.short, i64 %row.extent, i64 0
  %dense = icmp eq i64 %row.stride, %size
  %row.bytes = mul i64 %short, %size
  %adjoins = icmp eq i64 %pitch, %row.bytes
  %unless.spaced = select i1 %adjoins, i64 16, i64 0
  %spacing = select i1 %dense, i64 %unless.spaced, i64 8
  %row = or i64 %short, %spacing
  %digits.placed = shl i64 %digits, 8
  %found = or i64 %digits.placed, %row
  %fits = icmp sle i64 %rank, 8
  %known = select i1 %fits, i64 %found, i64 0
  %is.large = icmp sge i64 %elements, %large
  %answer = select i1 %is.large, i64 %known, i64 -1
  ret i64 %answer
}

; The code for a call that has a large array, or null if Python must choose.
define internal ptr @route(ptr %routes.at, ptr %general, ptr %arguments, i64 %large) nounwind noinline {
entry:
  %routes = load %Routes, ptr %routes.at
  %arrays = extractvalue %Routes %routes, 0
  %count = extractvalue %Routes %routes, 1
  %closed = extractvalue %Routes %routes, 2
  %places = getelementptr %Routes, ptr %routes.at, i64 1
  %prints = alloca i64, i64 %arrays
  br label %next
next:
  %array = phi i64 [ 0, %entry ], [ %array.1, %note ]
  %place.at = getelementptr %Place, ptr %places, i64 %array
  %more = icmp slt i64 %array, %arrays
  br i1 %more, label %look, label %search
look:
  %array.1 = add i64 %array, 1
  %place = load %Place, ptr %place.at
  %word = extractvalue %Place %place, 0
  %format = extractvalue %Place %place, 1
  %descriptor = getelementptr i64, ptr %arguments, i64 %word
  %rank = lshr i64 %format, 24
  %size.lowest = lshr i64 %format, 8
  %size = and i64 %size.lowest, 255
  %own = call i64 @fingerprint(ptr %descriptor, i64 %rank, i64 %size, i64 %large)
  %is.small = icmp slt i64 %own, 0
  br i1 %is.small, label %note, label %earlier
earlier:
  %other = phi i64 [ 0, %look ], [ %other.1, %glance ], [ %other.1, %compare ]
  %has.other = icmp slt i64 %other, %array
  br i1 %has.other, label %glance, label %note
glance:
  %other.1 = add i64 %other, 1
  %other.place.at = getelementptr %Place, ptr %places, i64 %other
  %other.place = load %Place, ptr %other.place.at
  %other.word = extractvalue %Place %other.place, 0
  %other.format = extractvalue %Place %other.place, 1
  %other.descriptor = getelementptr i64, ptr %arguments, i64 %other.word
  %data = load ptr, ptr %descriptor
  %other.data = load ptr, ptr %other.descriptor
  %same.data = icmp eq ptr %data, %other.data
  %same.format = icmp eq i64 %format, %other.format
  %similar = and i1 %same.data, %same.format
  br i1 %similar, label %compare, label %earlier
compare:
  %axes.bytes = shl i64 %rank, 4
  %descriptor.bytes = add i64 %axes.bytes, 8
  %difference = call i32 @memcmp(ptr %descriptor, ptr %other.descriptor, i64 %descriptor.bytes)
  %is.twin = icmp eq i32 %difference, 0
  %twin = shl i64 %other.1, 40
  %with.twin = or i64 %own, %twin
  br i1 %is.twin, label %note, label %earlier
note:
  %print = phi i64 [ 0, %look ], [ %own, %earlier ], [ %with.twin, %compare ]
  %print.at = getelementptr i64, ptr %prints, i64 %array
  store i64 %print, ptr %print.at
  br label %next
search:
  %left = phi i64 [ %count, %next ], [ %left.1, %try ]
  %code = phi ptr [ %place.at, %next ], [ %code.1, %try ]
  %any = icmp sgt i64 %left, 0
  br i1 %any, label %try, label %unknown
try:
  %left.1 = sub i64 %left, 1
  %wanted = getelementptr %Code, ptr %code, i64 1
  %code.1 = getelementptr i64, ptr %wanted, i64 %arrays
  %bytes = shl i64 %arrays, 3
  %mismatch = call i32 @memcmp(ptr %prints, ptr %wanted, i64 %bytes)
  %matches = icmp eq i32 %mismatch, 0
  br i1 %matches, label %found, label %search
found:
  ret ptr %code
unknown:
  %is.open = icmp eq i64 %closed, 0
  %otherwise = select i1 %is.open, ptr null, ptr %general
  ret ptr %otherwise
}

; ---- Results

define internal ptr @array_over(ptr %dtype, i64 %rank, ptr %shape, ptr %strides, ptr %data, i32 %flags) nounwind noinline {
  %function = load ptr, ptr @hybrid_new_array
  %type = load ptr, ptr @hybrid_ndarray_type
  %rank.short = trunc i64 %rank to i32
  call void @Py_IncRef(ptr %dtype)
  %array = call ptr %function(ptr %type, ptr %dtype, i32 %rank.short, ptr %shape, ptr %strides, ptr %data, i32 %flags, ptr null)
  ret ptr %array
}

; Whether the descriptor is its whole block, in C order.
define internal i1 @fills(ptr %block, ptr %descriptor, i64 %rank, i64 %size) nounwind {
entry:
  br label %next
next:
  %left = phi i64 [ %rank, %entry ], [ %axis, %look ]
  %bytes = phi i64 [ %size, %entry ], [ %bytes.1, %look ]
  %more = icmp sgt i64 %left, 0
  br i1 %more, label %look, label %done
look:
  %axis = sub i64 %left, 1
  %pair = call { i64, i64 } @axis_of(ptr %descriptor, i64 %rank, i64 %axis)
  %extent = extractvalue { i64, i64 } %pair, 0
  %stride = extractvalue { i64, i64 } %pair, 1
  %bytes.1 = mul i64 %bytes, %extent
  %dense = icmp eq i64 %stride, %bytes
  br i1 %dense, label %next, label %no
no:
  ret i1 false
done:
  %field = getelementptr %Header, ptr %block, i64 -1, i32 2
  %used = load i64, ptr %field
  %all = icmp eq i64 %bytes, %used
  ret i1 %all
}

; A new reference to the array that owns the block: the result itself if that fills it, or else its bytes.
define internal ptr @owning_array(ptr %block, ptr %dtype, i64 %rank, ptr %descriptor) nounwind {
  %object.at = getelementptr %Header, ptr %block, i64 -1, i32 4
  %existing = load ptr, ptr %object.at
  %is.new = icmp eq ptr %existing, null
  br i1 %is.new, label %create, label %share
share:
  call void @Py_IncRef(ptr %existing)
  ret ptr %existing
create:
  %size.at = getelementptr %Dtype, ptr %dtype, i64 0, i32 8
  %size = load i64, ptr %size.at
  %whole = call i1 @fills(ptr %block, ptr %descriptor, i64 %rank, i64 %size)
  %shape = getelementptr i64, ptr %descriptor, i64 1
  %used = getelementptr %Header, ptr %block, i64 -1, i32 2
  %byte = load ptr, ptr @hybrid_byte_dtype
  %its.dtype = select i1 %whole, ptr %dtype, ptr %byte
  %its.rank = select i1 %whole, i64 %rank, i64 1
  %its.shape = select i1 %whole, ptr %shape, ptr %used
  %array = call ptr @array_over(ptr %its.dtype, i64 %its.rank, ptr %its.shape, ptr null, ptr %block, i32 1024)
  %failed = icmp eq ptr %array, null
  br i1 %failed, label %done, label %own
own:
  %flags.at = getelementptr %Ndarray, ptr %array, i64 0, i32 7
  %flags = load i32, ptr %flags.at
  %owning = or i32 %flags, 4  ; OWNDATA
  store i32 %owning, ptr %flags.at
  %capsule = load ptr, ptr @hybrid_handler_capsule
  call void @Py_IncRef(ptr %capsule)
  %handler.at = getelementptr %Ndarray, ptr %array, i64 0, i32 10
  store ptr %capsule, ptr %handler.at
  store ptr %array, ptr %object.at
  call void @hybrid_retain(ptr %block)
  br label %done
done:
  ret ptr %array
}

; The owner's array if the result is all of it, and otherwise a view of that.
define internal ptr @convert_array(ptr %dtype, i64 %rank, ptr %words, ptr %inputs) nounwind {
entry:
  %owner = load ptr, ptr %words
  %descriptor = getelementptr i64, ptr %words, i64 1
  %shape = getelementptr i64, ptr %words, i64 2
  %strides = getelementptr i64, ptr %shape, i64 %rank
  %data = load ptr, ptr %descriptor
  %counted = call i1 @is_block(ptr %owner)
  br i1 %counted, label %block, label %parameter
block:
  %owning = call ptr @owning_array(ptr %owner, ptr %dtype, i64 %rank, ptr %descriptor)
  %no.owner = icmp eq ptr %owning, null
  br i1 %no.owner, label %failed, label %compare
parameter:
  %tag = ptrtoint ptr %owner to i64
  %position = lshr i64 %tag, 1
  %is.object = icmp ugt i64 %tag, 65535  ; an item of a list is its own owner
  %number = select i1 %is.object, i64 0, i64 %position
  %input.at = getelementptr ptr, ptr %inputs, i64 %number
  %passed = load ptr, ptr %input.at
  %item = getelementptr i8, ptr %owner, i64 -1
  %input = select i1 %is.object, ptr %item, ptr %passed
  call void @Py_IncRef(ptr %input)
  br label %compare
compare:
  %base = phi ptr [ %owning, %block ], [ %input, %parameter ]
  %fields = load %Ndarray, ptr %base
  %base.data = extractvalue %Ndarray %fields, 1
  %base.rank = extractvalue %Ndarray %fields, 2
  %base.shape = extractvalue %Ndarray %fields, 3
  %base.strides = extractvalue %Ndarray %fields, 4
  %base.dtype = extractvalue %Ndarray %fields, 6
  %base.flags = extractvalue %Ndarray %fields, 7
  %rank.short = trunc i64 %rank to i32
  %same.rank = icmp eq i32 %base.rank, %rank.short
  %same.data = icmp eq ptr %base.data, %data
  %has = load %Dtype, ptr %base.dtype
  %wants = load %Dtype, ptr %dtype
  %has.kind = extractvalue %Dtype %has, 2
  %wants.kind = extractvalue %Dtype %wants, 2
  %has.size = extractvalue %Dtype %has, 8
  %wants.size = extractvalue %Dtype %wants, 8
  %same.kind = icmp eq i8 %has.kind, %wants.kind
  %same.size = icmp eq i64 %has.size, %wants.size
  %same.element = and i1 %same.kind, %same.size
  %same.start = and i1 %same.rank, %same.data
  %similar = and i1 %same.start, %same.element
  br i1 %similar, label %next, label %view
next:
  %axis = phi i64 [ 0, %compare ], [ %axis.1, %axes ]
  %all.empty = phi i1 [ false, %compare ], [ %empty, %axes ]
  %all.strides = phi i1 [ true, %compare ], [ %strides.agree, %axes ]
  %more = icmp slt i64 %axis, %rank
  br i1 %more, label %axes, label %judge
axes:
  %axis.1 = add i64 %axis, 1
  %pair = call { i64, i64 } @axis_of(ptr %descriptor, i64 %rank, i64 %axis)
  %extent = extractvalue { i64, i64 } %pair, 0
  %stride = extractvalue { i64, i64 } %pair, 1
  %base.extent.at = getelementptr i64, ptr %base.shape, i64 %axis
  %base.stride.at = getelementptr i64, ptr %base.strides, i64 %axis
  %base.extent = load i64, ptr %base.extent.at
  %base.stride = load i64, ptr %base.stride.at
  %none = icmp eq i64 %extent, 0
  %empty = or i1 %all.empty, %none
  %single = icmp eq i64 %extent, 1
  %same.stride = icmp eq i64 %stride, %base.stride
  %stride.agrees = or i1 %single, %same.stride
  %strides.agree = and i1 %all.strides, %stride.agrees
  %same.extent = icmp eq i64 %extent, %base.extent
  br i1 %same.extent, label %next, label %view
judge:
  %same = or i1 %all.empty, %all.strides
  br i1 %same, label %itself, label %view
itself:
  ret ptr %base
view:
  %writeable = and i32 %base.flags, 1024
  %array = call ptr @array_over(ptr %dtype, i64 %rank, ptr %shape, ptr %strides, ptr %data, i32 %writeable)
  %no.view = icmp eq ptr %array, null
  br i1 %no.view, label %drop, label %attach
attach:
  %set.base = load ptr, ptr @hybrid_set_base
  call i32 %set.base(ptr %array, ptr %base)
  ret ptr %array
drop:
  call void @Py_DecRef(ptr %base)
  br label %failed
failed:
  ret ptr null
}

; A list of what the shelf holds, with None for an empty place.
define internal ptr @convert_shelf(ptr %item.at, ptr %words, ptr %inputs) nounwind {
entry:
  %item = load %Result, ptr %item.at
  %descriptor = getelementptr i64, ptr %words, i64 1
  %data = load ptr, ptr %descriptor
  %pair = call { i64, i64 } @axis_of(ptr %descriptor, i64 1, i64 0)
  %count = extractvalue { i64, i64 } %pair, 0
  %place = extractvalue { i64, i64 } %pair, 1
  %list = call ptr @PyList_New(i64 %count)
  %no.list = icmp eq ptr %list, null
  br i1 %no.list, label %done, label %next
next:
  %position = phi i64 [ 0, %entry ], [ %position.1, %keep ]
  %more = icmp slt i64 %position, %count
  br i1 %more, label %look, label %done
look:
  %offset = mul i64 %position, %place
  %at = getelementptr i8, ptr %data, i64 %offset
  %owner = load ptr, ptr %at
  %is.empty = icmp eq ptr %owner, null
  br i1 %is.empty, label %none, label %some
none:
  call void @Py_IncRef(ptr @_Py_NoneStruct)
  br label %keep
some:
  %converted = call ptr @convert(%Result %item, ptr %at, ptr %inputs) noinline
  %failed = icmp eq ptr %converted, null
  br i1 %failed, label %drop, label %keep
keep:
  %object = phi ptr [ @_Py_NoneStruct, %none ], [ %converted, %some ]
  call i32 @PyList_SetItem(ptr %list, i64 %position, ptr %object)
  %position.1 = add i64 %position, 1
  br label %next
drop:
  call void @Py_DecRef(ptr %list)
  ret ptr null
done:
  ret ptr %list
}

; Also gives up the reference that the kernel took for the result.
define internal ptr @convert_result(%Result %result, ptr %words, ptr %inputs) nounwind noinline {
entry:
  %object = call ptr @convert(%Result %result, ptr %words, ptr %inputs)
  %kind = extractvalue %Result %result, 0
  %is.array = icmp uge i64 %kind, 4
  br i1 %is.array, label %release, label %done
release:
  %owner = load ptr, ptr %words
  call void @hybrid_release(ptr %owner)
  br label %done
done:
  ret ptr %object
}

define internal ptr @convert(%Result %result, ptr %words, ptr %inputs) nounwind {
  %kind = extractvalue %Result %result, 0
  %dtype = extractvalue %Result %result, 1
  %rank = extractvalue %Result %result, 2
  %bits = load i64, ptr %words
  switch i64 %kind, label %array [
    i64 0, label %bool  i64 1, label %int  i64 2, label %float  i64 3, label %numpy  i64 5, label %shelf
  ]
shelf:  ; in place of a dtype it has the %Result of its items
  %as.list = call ptr @convert_shelf(ptr %dtype, ptr %words, ptr %inputs)
  ret ptr %as.list
bool:
  %truth = and i64 %bits, 1
  %as.bool = call ptr @PyBool_FromLong(i64 %truth)
  ret ptr %as.bool
int:
  %as.int = call ptr @PyLong_FromLongLong(i64 %bits)
  ret ptr %as.int
float:
  %number = bitcast i64 %bits to double
  %as.float = call ptr @PyFloat_FromDouble(double %number)
  ret ptr %as.float
numpy:
  %function = load ptr, ptr @hybrid_new_scalar
  %as.scalar = call ptr %function(ptr %words, ptr %dtype, ptr null)
  ret ptr %as.scalar
array:
  %as.array = call ptr @convert_array(ptr %dtype, i64 %rank, ptr %words, ptr %inputs)
  ret ptr %as.array
}

define internal ptr @return_value(%Plan %plan, ptr %results, ptr %words, ptr %inputs) nounwind alwaysinline {
entry:
  %count = extractvalue %Plan %plan, 3
  %finish = extractvalue %Plan %plan, 5
  %plain = icmp eq ptr %finish, null
  br i1 %plain, label %at.most.one, label %several
at.most.one:
  %nothing = icmp eq i64 %count, 0
  br i1 %nothing, label %none, label %one
none:
  call void @Py_IncRef(ptr @_Py_NoneStruct)
  ret ptr @_Py_NoneStruct
one:
  %only = load %Result, ptr %results
  %value = call ptr @convert_result(%Result %only, ptr %words, ptr %inputs)
  ret ptr %value
several:
  %tuple = call ptr @PyTuple_New(i64 %count)
  %no.tuple = icmp eq ptr %tuple, null
  br i1 %no.tuple, label %done, label %next
next:
  %position = phi i64 [ 0, %several ], [ %position.1, %keep ]
  %at = phi ptr [ %words, %several ], [ %at.1, %keep ]
  %more = icmp slt i64 %position, %count
  br i1 %more, label %item, label %assemble
item:
  %result.at = getelementptr %Result, ptr %results, i64 %position
  %result = load %Result, ptr %result.at
  %object = call ptr @convert_result(%Result %result, ptr %at, ptr %inputs)
  %failed = icmp eq ptr %object, null
  br i1 %failed, label %done, label %keep
keep:
  call i32 @PyTuple_SetItem(ptr %tuple, i64 %position, ptr %object)
  %kind = extractvalue %Result %result, 0
  %rank = extractvalue %Result %result, 2
  %is.array = icmp uge i64 %kind, 4
  %fields = shl i64 %rank, 1
  %array.words = add i64 %fields, 2
  %taken = select i1 %is.array, i64 %array.words, i64 1
  %at.1 = getelementptr i64, ptr %at, i64 %taken
  %position.1 = add i64 %position, 1
  br label %next
assemble:
  %assembled = call ptr @PyObject_CallOneArg(ptr %finish, ptr %tuple)
  br label %done
done:
  %returned = phi ptr [ null, %several ], [ null, %item ], [ %assembled, %assemble ]
  call void @Py_DecRef(ptr %tuple)
  ret ptr %returned
}

; ---- The call

; The code of a plan that only tests its probes.
define i64 @hybrid_nothing(ptr %context, ptr %arguments, ptr %results) nounwind {
  ret i64 0
}

; How many threads a call may use, or 0 with an exception set. See hybrid/base/sharing.py.
define internal i64 @thread_count() nounwind noinline {
entry:
  %overflow = alloca i32
  %settings.at = load ptr, ptr @hybrid_settings
  %modules = load ptr, ptr @hybrid_modules
  %was.found = icmp eq ptr %modules, null
  br i1 %was.found, label %ask, label %look
look:
  %name = load ptr, ptr @hybrid_torch_name
  %torch = call ptr @from_dict(ptr %modules, ptr %name)
  call void @Py_DecRef(ptr %torch)
  %is.absent = icmp eq ptr %torch, null
  br i1 %is.absent, label %choose, label %ask
ask:
  %asker = load ptr, ptr @hybrid_ask_torch
  %answer = call ptr @PyObject_CallNoArgs(ptr %asker)
  %raised = icmp eq ptr %answer, null
  br i1 %raised, label %failed, label %answered
failed:
  ret i64 0
answered:
  %number = call i64 @PyLong_AsLongLongAndOverflow(ptr %answer, ptr %overflow)
  call void @Py_DecRef(ptr %answer)
  store atomic i64 %number, ptr @team_size monotonic, align 8
  br label %choose
choose:
  %theirs = phi i64 [ 0, %look ], [ %number, %answered ]
  %settings = load %Settings, ptr %settings.at
  %own = extractvalue %Settings %settings, 0
  %most = extractvalue %Settings %settings, 2
  %followed = call i64 @llvm.smin.i64(i64 %theirs, i64 %most)
  %follows = icmp sgt i64 %followed, 0
  %threads = select i1 %follows, i64 %followed, i64 %own
  ret i64 %threads
}

; Returns the result, null with an exception set, or the plan's own address if it does not serve the call.
define internal ptr @try_plan(ptr %bytes, ptr %args, i64 %argc) nounwind noinline {
entry:
  %sizes = alloca i64
  store i64 0, ptr %sizes
  %plan.at = call ptr @PyBytes_AsString(ptr %bytes)
  %plan = load %Plan, ptr %plan.at
  %argc.needed = extractvalue %Plan %plan, 1
  %count = extractvalue %Plan %plan, 2
  %words = extractvalue %Plan %plan, 4
  %probes = getelementptr %Plan, ptr %plan.at, i64 1
  %seen = alloca ptr, i64 %count  ; these references keep every array alive while the GIL is released
  %inputs = alloca ptr, i64 %count
  %arguments = alloca i64, i64 %words
  %returned = alloca i64, i64 %words
  %argc.right = icmp eq i64 %argc, %argc.needed
  br i1 %argc.right, label %next, label %refuse
refuse:
  ret ptr %bytes
next:
  %position = phi i64 [ 0, %entry ], [ %position.1, %advance ]
  %input.at = phi ptr [ %inputs, %entry ], [ %input.at.1, %advance ]
  %cursor = phi ptr [ %arguments, %entry ], [ %cursor.1, %advance ]
  %probe.at = getelementptr %Probe, ptr %probes, i64 %position
  %more = icmp slt i64 %position, %count
  br i1 %more, label %test, label %choose
test:
  %probe = load %Probe, ptr %probe.at
  %object = call ptr @fetch(%Probe %probe, ptr %args, ptr %seen)
  %seen.at = getelementptr ptr, ptr %seen, i64 %position
  store ptr %object, ptr %seen.at
  %position.1 = add i64 %position, 1
  %written = call i64 @accept(%Probe %probe, ptr %object, ptr %cursor, ptr %sizes)
  %refused = icmp slt i64 %written, 0
  br i1 %refused, label %finish, label %advance
advance:
  store ptr %object, ptr %input.at
  %is.input = call i64 @llvm.smin.i64(i64 %written, i64 1)
  %input.at.1 = getelementptr ptr, ptr %input.at, i64 %is.input
  %cursor.1 = getelementptr i64, ptr %cursor, i64 %written
  br label %next
choose:
  %large = extractvalue %Plan %plan, 6
  %all.sizes = load i64, ptr %sizes
  %has.large = icmp sge i64 %all.sizes, %large
  br i1 %has.large, label %by.layout, label %general
by.layout:
  %routes = extractvalue %Plan %plan, 7
  %routed = call ptr @route(ptr %routes, ptr %plan.at, ptr %arguments, i64 %large)
  %no.route = icmp eq ptr %routed, null
  br i1 %no.route, label %finish, label %call
general:
  %kernel = extractvalue %Plan %plan, 0, 0
  %no.kernel = icmp eq ptr %kernel, null
  br i1 %no.kernel, label %finish, label %call
call:
  %code = phi ptr [ %routed, %by.layout ], [ %plan.at, %general ]
  %threads = call i64 @thread_count()
  %is.known = icmp sgt i64 %threads, 0
  br i1 %is.known, label %run, label %finish
run:
  %finished = call i1 @hybrid_run(ptr %code, ptr %arguments, ptr %returned, i64 %threads)
  br i1 %finished, label %wrap, label %finish
wrap:
  %value = call ptr @return_value(%Plan %plan, ptr %probe.at, ptr %returned, ptr %inputs)
  br label %finish
finish:
  %outcome = phi ptr [ %bytes, %test ], [ %bytes, %by.layout ], [ %bytes, %general ], [ null, %call ], [ null, %run ],
                     [ %value, %wrap ]
  %held = phi i64 [ %position.1, %test ], [ %count, %by.layout ], [ %count, %general ], [ %count, %call ],
                  [ %count, %run ], [ %count, %wrap ]
  br label %release
release:
  %left = phi i64 [ %held, %finish ], [ %left.1, %drop ]
  %any = icmp sgt i64 %left, 0
  br i1 %any, label %drop, label %done
drop:
  %left.1 = sub i64 %left, 1
  %held.at = getelementptr ptr, ptr %seen, i64 %left.1
  %reference = load ptr, ptr %held.at
  call void @Py_DecRef(ptr %reference)
  br label %release
done:
  ret ptr %outcome
}

; A METH_FASTCALL | METH_KEYWORDS function. %self is (fallback, plan, plan, ...).
define ptr @hybrid_call(ptr %self, ptr %args, i64 %argc, ptr %keywords) nounwind {
entry:
  %size = call i64 @PyTuple_Size(ptr %self)
  %positional = icmp eq ptr %keywords, null
  br i1 %positional, label %next, label %fall.back
next:
  %position = phi i64 [ 1, %entry ], [ %position.1, %try ]
  %more = icmp slt i64 %position, %size
  br i1 %more, label %try, label %fall.back
try:
  %position.1 = add i64 %position, 1
  %plan = call ptr @PyTuple_GetItem(ptr %self, i64 %position)
  %outcome = call ptr @try_plan(ptr %plan, ptr %args, i64 %argc)
  %refused = icmp eq ptr %outcome, %plan
  br i1 %refused, label %next, label %served
served:
  ret ptr %outcome
fall.back:
  %fallback = call ptr @PyTuple_GetItem(ptr %self, i64 0)
  %result = call ptr @PyObject_Vectorcall(ptr %fallback, ptr %args, i64 %argc, ptr %keywords)
  ret ptr %result
}

; The same, unless somebody is emulating: only Python knows who.
define ptr @hybrid_dispatch(ptr %self, ptr %args, i64 %argc, ptr %keywords) nounwind {
  %settings = load ptr, ptr @hybrid_settings
  %field = getelementptr %Settings, ptr %settings, i64 0, i32 1
  %emulating = load i64, ptr %field
  %native = icmp eq i64 %emulating, 0
  br i1 %native, label %call, label %fall.back
call:
  %outcome = call ptr @hybrid_call(ptr %self, ptr %args, i64 %argc, ptr %keywords) noinline
  ret ptr %outcome
fall.back:
  %fallback = call ptr @PyTuple_GetItem(ptr %self, i64 0)
  %result = call ptr @PyObject_Vectorcall(ptr %fallback, ptr %args, i64 %argc, ptr %keywords)
  ret ptr %result
}
