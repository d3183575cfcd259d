; Where macOS differs from Linux.

define internal i32 @steady_clock() nounwind alwaysinline {
  ret i32 8  ; CLOCK_UPTIME_RAW: its CLOCK_MONOTONIC counts whole microseconds
}

define internal void @prefer_large_pages(ptr %start, i64 %length) nounwind alwaysinline {
  ret void
}
