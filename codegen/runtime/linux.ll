; Where Linux differs from macOS.

declare i32 @madvise(ptr, i64, i32)

define internal i32 @steady_clock() nounwind alwaysinline {
  ret i32 1  ; CLOCK_MONOTONIC
}

; MADV_HUGEPAGE, as NumPy does. A refusal is harmless.
define internal void @prefer_large_pages(ptr %start, i64 %length) nounwind alwaysinline {
  call i32 @madvise(ptr %start, i64 %length, i32 14)
  ret void
}
