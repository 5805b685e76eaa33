//! The toolkit and the GPU architectures of a CUDA project.

use std::collections::BTreeSet;

use tracing::debug;

use super::literal::{list, string};
use super::new_config::NewConfig;
use super::scan::Scan;

/// Machine code for Turing, Ampere, Ada and Hopper, and PTX for later GPUs. CUDA 12 and 13 both
/// have all of these.
pub(super) const USUAL_ARCHS: &str = "75-real;80-real;90";

/// The packages of conda-forge that every CUDA project needs.
const BASE_PACKAGES: [&str; 4] = [
    "cuda-version=12.4",
    "cuda-nvcc-impl",
    "cuda-cudart-dev",
    "cuda-driver-dev",
];

const LIBRARIES: [Library; 9] = [
    Library {
        alias: Some("cublaslt"),
        ..Library::new("cublas", "libcublas-dev")
    },
    Library::new("cufft", "libcufft-dev"),
    Library::new("curand", "libcurand-dev"),
    Library::new("cusolver", "libcusolver-dev"),
    Library::new("cusparse", "libcusparse-dev"),
    Library::new("nppc", "libnpp-dev"),
    Library::new("nvjpeg", "libnvjpeg-dev"),
    Library::new("nvrtc", "cuda-nvrtc-dev"),
    Library {
        windows_name: "nvml",
        alias: Some("nvml"),
        ..Library::new("nvidia-ml", "cuda-nvml-dev")
    },
];

/// nvcc's flags that choose GPU architectures.
const ARCH_FLAGS: [&str; 4] = ["-arch", "-gencode", "--gpu-architecture", "--generate-code"];

/// A source that has one of these yields device code.
const SIGNS_OF_KERNELS: [&str; 3] = ["__global__", "thrust::device", "cub::Device"];

/// A library that a toolkit may lack.
struct Library {
    /// Its name for the linker on Linux.
    name: &'static str,
    windows_name: &'static str,
    /// Another name in build files that calls for this library.
    alias: Option<&'static str>,
    /// The package of conda-forge that has it.
    package: &'static str,
}

impl Library {
    const fn new(name: &'static str, package: &'static str) -> Library {
        Library {
            name,
            windows_name: name,
            alias: None,
            package,
        }
    }

    fn is_among(&self, names: &BTreeSet<String>) -> bool {
        names.contains(self.name) || self.alias.is_some_and(|alias| names.contains(alias))
    }
}

/// Adds `cuda` to `[tools]`, with the libraries that the words of the build files name.
pub(super) fn add_toolkit<'a>(config: &mut NewConfig, words: impl IntoIterator<Item = &'a str>) {
    let names: BTreeSet<String> = words.into_iter().map(library_name).collect();

    let mut on_linux = Vec::new();
    let mut on_windows = Vec::new();
    let mut packages = BASE_PACKAGES.to_vec();
    for library in LIBRARIES.iter().filter(|library| library.is_among(&names)) {
        debug!("asking for {}, since the build files name it", library.name);
        on_linux.push(library.name);
        on_windows.push(library.windows_name);
        packages.push(library.package);
    }

    config.uses_cuda = true;
    let tools = &mut config.tools;
    tools.push(r#"cuda.version = ">=12""#.to_owned());

    if on_linux != on_windows {
        let by_system = format!("linux = {}, windows = {}", list(on_linux), list(on_windows));
        tools.push(format!("cuda.libraries = {{ {by_system} }}"));
    } else if !on_linux.is_empty() {
        tools.push(format!("cuda.libraries = {}", list(on_linux)));
    }

    tools.push(format!("cuda.conda = {}", list(packages)));
}

/// Gives `cublas` for `CUDA::cublas_static` or `-lcublas`.
fn library_name(word: &str) -> String {
    word.trim_start_matches("CUDA::")
        .trim_start_matches("-l")
        .trim_end_matches("_static")
        .to_lowercase()
}

/// Adds the param `archs`.
pub(super) fn add_archs_param(config: &mut NewConfig, default: &str) {
    let default = string(default);
    let param = format!(r#"archs = {{ default = {default}, help = "CUDA architectures" }}"#);

    config.params.push(param);
    config.has_archs_param = true;
}

/// Whether a word of a command or a build file chooses nvcc's architectures.
pub(super) fn is_arch_flag(word: &str) -> bool {
    ARCH_FLAGS.iter().any(|flag| word.starts_with(flag))
}

/// Whether the project has device code. A program that only calls CUDA's libraries has none,
/// whichever architectures it is built for.
pub(super) fn has_kernels(scan: &Scan) -> bool {
    for name in scan.ending_in(&[".cu", ".cuh", ".h", ".hpp"]) {
        if let Some(text) = scan.read(name)
            && SIGNS_OF_KERNELS.iter().any(|sign| text.contains(sign))
        {
            debug!("the audit will check the GPU architectures, since {name} has a kernel");
            return true;
        }
    }

    debug!("the audit will not check the GPU architectures, since no source has a kernel");
    false
}
