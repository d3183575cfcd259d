"""Cross-checks for your own kernels. `arguments`, `check` and `check_gradients` need Hypothesis."""

from hybrid.testing.agreement import assert_agree, assert_gradients
from hybrid.testing.properties import arguments, check, check_gradients

__all__ = ["arguments", "assert_agree", "assert_gradients", "check", "check_gradients"]
