; What the gate knows of a free-threaded Python, where another thread could free what is only borrowed.

%Object = type { [3 x i64], ptr }  ; owner and references, type

declare i32 @PyDict_GetItemRef(ptr, ptr, ptr)
declare ptr @PyList_GetItemRef(ptr, i64)
declare ptr @_PyType_LookupRef(ptr, ptr)

define internal ptr @from_dict(ptr %dict, ptr %key) nounwind noinline {
  %at = alloca ptr
  call i32 @PyDict_GetItemRef(ptr %dict, ptr %key, ptr %at)
  %value = load ptr, ptr %at
  ret ptr %value
}

define internal ptr @from_list(ptr %list, i64 %index) nounwind alwaysinline {
  %item = call ptr @PyList_GetItemRef(ptr %list, i64 %index)
  ret ptr %item
}

define internal ptr @from_class(ptr %class, ptr %name) nounwind alwaysinline {
  %member = call ptr @_PyType_LookupRef(ptr %class, ptr %name)
  ret ptr %member
}
