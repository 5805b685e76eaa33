//! The toolkit and the GPU architectures of a CUDA project.

use std::collections::BTreeSet;

use tracing::debug;

use super::literal::{list, string};
use super::new_config::NewConfig;
use super::scan::Scan;

/// CUDA 13 has no code for GPUs before this one.
const OLDEST_ARCH_OF_CUDA_13: u32 = 75;

/// The parts that every project gets: of NVIDIA's `cuda-toolkit` on PyPI, and of conda-forge.
const BASE_EXTRAS: [&str; 7] = ["nvcc", "crt", "nvvm", "cudart", "cccl", "nvtx", "profiler"];
const BASE_PACKAGES: [&str; 5] = [
    "cuda-nvcc-impl",
    "cuda-cudart-dev",
    "cuda-driver-dev",
    "cuda-nvtx-dev",
    "cuda-profiler-api",
];

/// The names under which build files link the driver's own library. A bare `cuda` is more often a
/// target, a folder or a backend.
const DRIVER_NAMES: [&str; 2] = ["-lcuda", "CUDA::cuda_driver"];

const LIBRARIES: [Library; 9] = [
    Library::new("cublas", "libcublas-dev"),
    Library::new("cufft", "libcufft-dev"),
    Library::new("curand", "libcurand-dev"),
    Library::new("cusolver", "libcusolver-dev"),
    Library::new("cusparse", "libcusparse-dev"),
    Library {
        linux_name: "nppc",
        windows_name: "nppc",
        ..Library::new("npp", "libnpp-dev")
    },
    Library::new("nvjpeg", "libnvjpeg-dev"),
    Library::new("nvrtc", "cuda-nvrtc-dev"),
    Library {
        linux_name: "nvidia-ml",
        ..Library::new("nvml", "cuda-nvml-dev")
    },
];

/// nvcc's flags that choose GPU architectures.
const ARCH_FLAGS: [&str; 4] = ["-arch", "-gencode", "--gpu-architecture", "--generate-code"];

/// A library that a toolkit may lack.
struct Library {
    /// Its extra of `cuda-toolkit`, and how the names of its headers start.
    name: &'static str,
    /// Its names for the linker.
    linux_name: &'static str,
    windows_name: &'static str,
    /// The package of conda-forge that has it.
    package: &'static str,
}

impl Library {
    const fn new(name: &'static str, package: &'static str) -> Library {
        Library {
            name,
            linux_name: name,
            windows_name: name,
            package,
        }
    }
}

/// What a project needs of a toolkit.
pub(super) struct Toolkit {
    linked: Vec<&'static Library>,
    links_driver: bool,
    /// The project can do without, so the param `cuda` decides.
    pub(super) is_optional: bool,
    /// The architectures for which it always builds, as they are written.
    pub(super) fixed_archs: Vec<String>,
}

impl Toolkit {
    /// With the libraries that the words of the build files name.
    pub(super) fn for_words<'a>(words: impl IntoIterator<Item = &'a str>) -> Toolkit {
        let words = BTreeSet::from_iter(words);
        let names = BTreeSet::from_iter(words.iter().map(|word| library_name(word)));
        let is_named =
            |library: &&Library| names.contains(library.name) || names.contains(library.linux_name);

        let linked = Vec::from_iter(LIBRARIES.iter().filter(is_named));
        Toolkit {
            links_driver: DRIVER_NAMES.iter().any(|name| words.contains(name))
                || linked.iter().any(|library| library.name == "nvml"),
            linked,
            is_optional: false,
            fixed_archs: Vec::new(),
        }
    }

    /// Whether it links a library that comes with NVIDIA's driver, and not with the toolkit.
    pub(super) fn links_driver(&self) -> bool {
        self.links_driver
    }

    /// Adds `cuda` to `[tools]`.
    pub(super) fn add_to(&self, config: &mut NewConfig, scan: &Scan) {
        config.uses_cuda = true;
        let mut fixed_archs = self.fixed_archs.iter().filter_map(|word| arch_number(word));
        let needs_cuda_12 = fixed_archs.any(|arch| arch < OLDEST_ARCH_OF_CUDA_13);

        let range = if needs_cuda_12 { "12" } else { ">=12" };
        config
            .tools
            .push(format!("cuda.version = {}", string(range)));
        if self.is_optional {
            let param = r#"cuda = { default = true, help = "Compile the CUDA code" }"#;
            config.params.push(param.to_owned());
            config.has_cuda_param = true;
            config.tools.push(r#"cuda.when = "params.cuda""#.to_owned());
        }

        config.tools.extend(self.libraries_entry());
        config.tools.push(self.source_entry(scan, needs_cuda_12));
    }

    fn libraries_entry(&self) -> Option<String> {
        let on_linux = list(self.linked.iter().map(|library| library.linux_name));
        let on_windows = list(self.linked.iter().map(|library| library.windows_name));

        if self.linked.is_empty() {
            None
        } else if on_linux == on_windows {
            Some(format!("cuda.libraries = {on_linux}"))
        } else {
            Some(format!(
                "cuda.libraries = {{ linux = {on_linux}, windows = {on_windows} }}"
            ))
        }
    }

    /// Where a host without a toolkit gets one. NVIDIA's wheels need only Python, but they have nvcc
    /// from CUDA 13 on, and no stubs of the driver's libraries.
    fn source_entry(&self, scan: &Scan, needs_cuda_12: bool) -> String {
        let included = included_libraries(scan);
        let mut libraries = Vec::from_iter(&LIBRARIES);
        libraries.retain(|library| {
            included.contains(library.name) || self.linked.iter().any(|it| it.name == library.name)
        });

        if !needs_cuda_12 && !self.links_driver {
            let mut extras = BASE_EXTRAS.to_vec();
            extras.extend(libraries.iter().map(|library| library.name));
            return format!(
                r#"cuda.pypi = "cuda-toolkit[{}]==13.0.2""#,
                extras.join(",")
            );
        }

        debug!("the toolkit comes from conda-forge, for old GPUs or for the driver's stubs");
        // More code compiles with CUDA 12 than with 13.
        let mut packages = vec!["cuda-version=12.9"];
        packages.extend(BASE_PACKAGES);
        packages.extend(libraries.iter().map(|library| library.package));
        format!("cuda.conda.linux = {}", list(packages))
    }
}

/// Gives `cublas` for `CUDA::cublas_static`, `-lcublas` or `-lcublasLt`.
fn library_name(word: &str) -> String {
    word.trim_start_matches("CUDA::")
        .trim_start_matches("-l")
        .trim_end_matches("_static")
        .trim_end_matches("Lt")
        .to_lowercase()
}

/// The libraries whose headers the sources include. Some, such as cuRAND's for kernels, need no link.
fn included_libraries(scan: &Scan) -> BTreeSet<&'static str> {
    let mut included = BTreeSet::new();
    for name in scan.ending_in(&[".cu", ".cuh", ".h", ".hpp", ".c", ".cc", ".cpp"]) {
        for line in scan.read(name).unwrap_or_default().lines() {
            let Some(header) = line.strip_prefix("#include") else {
                continue;
            };

            let header = header.trim_start_matches([' ', '<', '"']);
            let names = LIBRARIES.iter().map(|library| library.name);
            included.extend(names.filter(|name| header.starts_with(name)));
        }
    }
    included
}

/// Gives 70 for `70-real`, `-arch=sm_70` or `arch=compute_70,code=sm_70`.
fn arch_number(word: &str) -> Option<u32> {
    let rest = match word.split_once("sm_").or(word.split_once("compute_")) {
        Some((_, rest)) => rest,
        None => word,
    };
    let digits = rest.split(|c: char| !c.is_ascii_digit()).next()?;
    digits.parse().ok()
}

/// Adds the param `archs`. Unless it is given, the project's own choice stands, or else nvcc's.
pub(super) fn add_archs_param(config: &mut NewConfig, example: &str) {
    let help = string(&format!(
        "CUDA architectures in place of the project's, as {example}"
    ));
    config
        .params
        .push(format!(r#"archs = {{ default = "", help = {help} }}"#));
    config.has_archs_param = true;
}

/// Whether a word of a command or a build file chooses nvcc's architectures.
pub(super) fn is_arch_flag(word: &str) -> bool {
    ARCH_FLAGS.iter().any(|flag| word.starts_with(flag))
}

/// Whether a word of a command names an architecture.
pub(super) fn names_arch(word: &str) -> bool {
    word.starts_with("sm_") || word.contains("=sm_") || word.contains("=compute_")
}
