//! Which GPUs a package has code for.

use std::collections::BTreeSet;

use super::Findings;
use crate::{DeviceCode, Package, split_path};
use gates_config::{Architecture, CodeKind};

/// Those with device code, in lower case and without `lib`.
const NVIDIA_LIBRARIES: &str = "cublas cublaslt cublasmp cudadevrt cudnn cudnn_adv cudnn_adv_infer cudnn_adv_train cudnn_cnn \
    cudnn_cnn_infer cudnn_cnn_train cudnn_engines_precompiled cudnn_engines_runtime_compiled cudnn_graph cudnn_heuristic \
    cudnn_ops cudnn_ops_infer cudnn_ops_train cudss cufft cufftmp cufile cupti curand cusolver cusolvermg cusolvermp cusparse \
    cusparselt custatevec cutensor cutensormg cutensornet nccl nppc nppial nppicc nppidei nppif nppig nppim nppist nppisu \
    nppitc npps nvcomp nvimgcodec nvinfer nvinfer_dispatch nvinfer_lean nvinfer_plugin nvjpeg nvjpeg2k nvshmem_device \
    nvshmem_host nvtiff";

/// As `libcublas.so.12`, `libcublas_static.a`, `cublas64_12.dll`, `nvinfer_10.dll` or auditwheel's `libcublas-1a2b.so.12`.
fn is_nvidias(path: &str) -> bool {
    let name = split_path(path).1.trim_start_matches("lib").to_lowercase();
    let stem = name
        .split(['.', '-'])
        .next()
        .unwrap_or_default()
        .trim_end_matches("_static");
    let stem = stem.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_');
    NVIDIA_LIBRARIES
        .split_whitespace()
        .any(|known| known == stem)
}

/// Returns the architectures that have machine code, and those that have PTX.
pub(super) fn check(
    package: &Package,
    wanted: &[(Architecture, CodeKind)],
    findings: &mut Findings,
) -> (Vec<String>, Vec<String>) {
    let all = package
        .files
        .iter()
        .map(|(path, file)| (path.as_str(), &file.device_code));
    let mut binaries: Vec<(&str, &DeviceCode)> = all.filter(|(_, code)| !code.is_empty()).collect();

    // They have code for every GPU, which would hide that the project's own has not.
    if !binaries.iter().all(|(path, _)| is_nvidias(path)) {
        binaries.retain(|(path, _)| !is_nvidias(path));
    }

    let machine_code: BTreeSet<_> = binaries
        .iter()
        .flat_map(|(_, code)| &code.targets.machine_code)
        .collect();
    let ptx: BTreeSet<_> = binaries
        .iter()
        .flat_map(|(_, code)| &code.targets.ptx)
        .collect();

    for (architecture, kind) in wanted {
        match (
            kind,
            machine_code.contains(architecture),
            ptx.contains(architecture),
        ) {
            (CodeKind::Ptx, _, false) => findings
                .errors
                .push(format!("it has no PTX for {architecture}")),
            (CodeKind::Both | CodeKind::MachineCode, false, has_ptx) => {
                let hint = if has_ptx {
                    format!("; its PTX would do for {architecture}-virtual")
                } else {
                    String::new()
                };
                findings
                    .errors
                    .push(format!("it has no machine code for {architecture}{hint}"));
            }
            (CodeKind::Both, true, false) => {
                findings.warnings.push(format!(
                    "it has no PTX for {architecture}; {architecture}-real asks for none"
                ));
            }
            _ => {}
        }
    }

    let is_expected = |(architecture, kind): &&(Architecture, CodeKind)| {
        *kind != CodeKind::Ptx && machine_code.contains(architecture)
    };

    let expected = Vec::from_iter(
        wanted
            .iter()
            .filter(is_expected)
            .map(|(architecture, _)| *architecture),
    );
    for (path, code) in binaries {
        warn_of_gaps(path, code, &expected, findings);
        if code.has_debug_code {
            findings.warnings.push(format!(
                "{path} has debug device code (-G), which runs many times slower"
            ));
        }
    }

    let names = |architectures: BTreeSet<&Architecture>| {
        architectures.iter().map(ToString::to_string).collect()
    };

    (names(machine_code), names(ptx))
}

/// Projects leave some kernels out for some GPUs on purpose, so a gap is no error.
fn warn_of_gaps(path: &str, code: &DeviceCode, expected: &[Architecture], findings: &mut Findings) {
    let mut wholly = Vec::new();
    let mut partly = Vec::new();
    for architecture in expected {
        if !code.targets.machine_code.contains(architecture) {
            wholly.push(architecture.to_string());
        } else if code
            .machine_code_throughout
            .as_ref()
            .is_some_and(|throughout| !throughout.contains(architecture))
        {
            partly.push(architecture.to_string());
        }
    }

    if !wholly.is_empty() {
        findings.warnings.push(format!(
            "{path} has no machine code for {}",
            wholly.join(", ")
        ));
    }

    if !partly.is_empty() {
        findings.warnings.push(format!(
            "some kernels of {path} have no machine code for {}",
            partly.join(", ")
        ));
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn nvidias_libraries_are_told_from_their_wrappers() {
        for path in [
            "lib/libcublasLt.so.12",
            "libcufft_static.a",
            "bin/cudnn_ops64_9.dll",
            "libnvjpeg2k-1a2b.so.0",
        ] {
            assert!(super::is_nvidias(path), "{path}");
        }
        for path in [
            "libcublas_wrap.so",
            "cudnn/libengine.so",
            "libcudnn_backend.so.1",
        ] {
            assert!(!super::is_nvidias(path), "{path}");
        }
    }
}
