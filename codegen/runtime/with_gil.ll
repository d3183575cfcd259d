; What the gate knows of a Python that has the GIL. without_gil.ll defines the same.
; Each function gives a new reference, or null.

%Object = type { i64, ptr }  ; references, type

declare ptr @PyDict_GetItemWithError(ptr, ptr)
declare ptr @PyList_GetItem(ptr, i64)
declare ptr @_PyType_Lookup(ptr, ptr)

define internal ptr @from_dict(ptr %dict, ptr %key) nounwind alwaysinline {
  %value = call ptr @PyDict_GetItemWithError(ptr %dict, ptr %key)
  call void @Py_IncRef(ptr %value)
  ret ptr %value
}

define internal ptr @from_list(ptr %list, i64 %index) nounwind alwaysinline {
  %item = call ptr @PyList_GetItem(ptr %list, i64 %index)
  call void @Py_IncRef(ptr %item)
  ret ptr %item
}

define internal ptr @from_class(ptr %class, ptr %name) nounwind alwaysinline {
  %member = call ptr @_PyType_Lookup(ptr %class, ptr %name)
  call void @Py_IncRef(ptr %member)
  ret ptr %member
}
