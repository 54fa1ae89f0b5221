"""The rules. A code's rules are in the module or package named after it, or in one for a family such as `ranks`.

Importing a module registers its causes and rules. Of two that are otherwise equal, the earlier registered ranks first.
"""

# ruff: noqa: F401, I001
from torchdoctor.rules.causes.builds import python_mismatch
from torchdoctor.rules.causes.builds import platform_mismatch
from torchdoctor.rules.causes.builds import torch_abi_mismatch
from torchdoctor.rules.causes.builds import backend_mismatch
from torchdoctor.rules.causes.builds import built_without_ops
from torchdoctor.rules.causes.packages import module_shadowed
from torchdoctor.rules.causes.builds import build_isolation
from torchdoctor.rules.causes.packages import wrong_package
from torchdoctor.rules.causes.packages import restart_needed
from torchdoctor.rules.causes.packages import install_corrupt
from torchdoctor.rules.causes.packages import install_corrupt_incomplete
from torchdoctor.rules.causes.gpu import driver_missing
from torchdoctor.rules.causes.gpu import driver_state
from torchdoctor.rules.causes.gpu import driver_too_old
from torchdoctor.rules.causes.gpu import gpu_access
from torchdoctor.rules.causes.gpu import gpu_arch_unsupported
from torchdoctor.rules.causes.gpu import gpu_unused
from torchdoctor.rules.causes.loading import import_order
from torchdoctor.rules.causes.loading import old_system
from torchdoctor.rules.causes.loading import library_shadowed
from torchdoctor.rules.causes.loading import openmp_conflict
from torchdoctor.rules.causes.packages.version_conflict import providers
from torchdoctor.rules.causes.packages.version_conflict import checkpoints
from torchdoctor.rules.causes.packages.version_conflict import changed_apis
from torchdoctor.rules.causes.builds import numpy_abi_mismatch
from torchdoctor.rules.causes.packages.not_installed import modules
from torchdoctor.rules.causes.packages.not_installed import programs
from torchdoctor.rules.causes.packages.not_installed import downloads
from torchdoctor.rules.causes.packages.not_installed import other_errors
from torchdoctor.rules.causes.packages.version_conflict import stated_versions
from torchdoctor.rules.causes.loading import library_missing
from torchdoctor.rules.causes.system import resource_limit
from torchdoctor.rules.causes.loading import policy_blocked
from torchdoctor.rules.causes.builds import toolchain_unfit
from torchdoctor.rules.causes.system import network_setting
from torchdoctor.rules.causes.loading import cpu_unsupported
from torchdoctor.rules.causes.system import ranks
from torchdoctor.rules.causes import unknown
