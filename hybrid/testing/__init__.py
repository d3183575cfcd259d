"""Cross-checks for your own kernels. `arguments` and `check` need Hypothesis."""

from hybrid.testing.agreement import assert_agree
from hybrid.testing.properties import arguments, check

__all__ = ["arguments", "assert_agree", "check"]
