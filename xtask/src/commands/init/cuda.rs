//! The toolkit and the GPU architectures of a CUDA project.

use std::collections::BTreeSet;

use super::new_config::{NewConfig, list, string};
use super::scan::Scan;

/// Machine code for Turing, Ampere, Ada and Hopper, and PTX for later GPUs. CUDA 12 and 13 both have these.
pub const USUAL_ARCHS: &str = "75-real;80-real;90";

/// Each library's name for the linker, the package of conda-forge that has it, and its other names in build files.
const LIBRARIES: [(&str, &str, &[&str]); 9] = [
    ("cublas", "libcublas-dev", &["cublaslt"]),
    ("cufft", "libcufft-dev", &[]),
    ("curand", "libcurand-dev", &[]),
    ("cusolver", "libcusolver-dev", &[]),
    ("cusparse", "libcusparse-dev", &[]),
    ("nppc", "libnpp-dev", &[]),
    ("nvjpeg", "libnvjpeg-dev", &[]),
    ("nvrtc", "cuda-nvrtc-dev", &[]),
    ("nvidia-ml", "cuda-nvml-dev", &["nvml"]),
];

/// `words` are those of the build files, from which the libraries are picked.
pub fn add_toolkit<'a>(config: &mut NewConfig, words: impl IntoIterator<Item = &'a str>) {
    let named = BTreeSet::from_iter(words.into_iter().map(library_name));
    let mut libraries = Vec::new();
    let mut packages = vec![
        "cuda-version=12.4",
        "cuda-nvcc-impl",
        "cuda-cudart-dev",
        "cuda-driver-dev",
    ];
    for (library, package, other_names) in LIBRARIES {
        if other_names
            .iter()
            .chain([&library])
            .any(|name| named.contains(*name))
        {
            libraries.push(library);
            packages.push(package);
        }
    }

    config.tools.push(r#"cuda.version = ">=12""#.to_owned());
    if libraries.contains(&"nvidia-ml") {
        let on_windows = libraries
            .iter()
            .map(|library| library.replace("nvidia-ml", "nvml"));
        config.tools.push(format!(
            "cuda.libraries = {{ linux = {}, windows = {} }}",
            list(&libraries),
            list(on_windows)
        ));
    } else if !libraries.is_empty() {
        config
            .tools
            .push(format!("cuda.libraries = {}", list(&libraries)));
    }

    config
        .tools
        .push(format!("cuda.conda = {}", list(packages)));
    config.build_system += " with CUDA";
}

/// `cublas`, from `CUDA::cublas_static` or `-lcublas`.
fn library_name(word: &str) -> String {
    let name = word
        .trim_start_matches("CUDA::")
        .trim_start_matches("-l")
        .trim_end_matches("_static");
    name.to_lowercase()
}

pub fn add_archs_param(config: &mut NewConfig, default: &str) {
    config.params.push(format!(
        r#"archs = {{ default = {}, help = "CUDA architectures" }}"#,
        string(default)
    ));
}

/// Whether a word of a command or a build file chooses nvcc's architectures.
pub fn is_arch_flag(word: &str) -> bool {
    ["-arch", "-gencode", "--gpu-architecture", "--generate-code"]
        .iter()
        .any(|flag| word.starts_with(flag))
}

/// A program that only calls CUDA's libraries has no device code, for whichever architectures it is built.
pub fn has_kernels(scan: &Scan) -> bool {
    let mut sources = scan
        .ending_in(&[".cu", ".cuh", ".h", ".hpp"])
        .into_iter()
        .filter_map(|name| scan.read(name));
    sources.any(|text| {
        ["__global__", "thrust::device", "cub::Device"]
            .iter()
            .any(|sign| text.contains(sign))
    })
}
