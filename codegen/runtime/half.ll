; float16 conversions that LLVM calls where the CPU has no instruction, and that the process may lack.

define half @__truncdfhf2(double %x) nounwind {
  %bits = bitcast double %x to i64
  %top = lshr i64 %bits, 48
  %sign = and i64 %top, 32768
  %size.bits = and i64 %bits, 9223372036854775807
  %size = bitcast i64 %size.bits to double
  ; Normal: move the exponent's bias from 1023 to 15, and round the 42 extra bits away, ties to even.
  %rebiased = sub i64 %size.bits, 4539628424389459968
  %kept = lshr i64 %size.bits, 42
  %odd = and i64 %kept, 1
  %nudged = add i64 %rebiased, 2199023255551
  %rounded = add i64 %nudged, %odd
  %normal = lshr i64 %rounded, 42
  ; Subnormal: after adding 2**28 the last place is 2**-24, so the addition itself rounds.
  %shifted = fadd double %size, 268435456.0
  %shifted.bits = bitcast double %shifted to i64
  %subnormal = and i64 %shifted.bits, 2047
  %is.small = fcmp olt double %size, 0x3F10000000000000
  %is.large = fcmp oge double %size, 65520.0
  %is.nan = fcmp uno double %x, 0.0
  %finite = select i1 %is.small, i64 %subnormal, i64 %normal
  %number = select i1 %is.large, i64 31744, i64 %finite
  %unsigned = select i1 %is.nan, i64 32256, i64 %number
  %signed = or i64 %unsigned, %sign
  %short = trunc i64 %signed to i16
  %result = bitcast i16 %short to half
  ret half %result
}

define half @__truncsfhf2(float %x) nounwind {
  %wide = fpext float %x to double
  %result = call half @__truncdfhf2(double %wide)
  ret half %result
}

define float @__extendhfsf2(half %x) nounwind {
  %short = bitcast half %x to i16
  %bits = zext i16 %short to i32
  %size = and i32 %bits, 32767
  %moved = shl i32 %size, 13
  %unscaled = bitcast i32 %moved to float
  %scaled = fmul float %unscaled, 0x46F0000000000000  ; 2**112, the difference of the biases
  %finite = bitcast float %scaled to i32
  %special = or i32 %moved, 2139095040
  %is.special = icmp uge i32 %size, 31744
  %unsigned = select i1 %is.special, i32 %special, i32 %finite
  %top = and i32 %bits, 32768
  %sign = shl i32 %top, 16
  %signed = or i32 %unsigned, %sign
  %result = bitcast i32 %signed to float
  ret float %result
}
