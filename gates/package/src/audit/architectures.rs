//! Which GPUs a package has code for.

use gates_config::{Architecture, CodeKind};
use tracing::debug;

use super::findings::{AuditError, Findings, Warning};
use super::limits::Limits;
use crate::fatbin::{DeviceCode, Targets};
use crate::package::{Package, name_of};
use crate::system::has_word;

/// NVIDIA's libraries that have device code, in lower case and without `lib`.
const NVIDIA_LIBRARIES: &str = "\
    cublas cublaslt cublasmp cudadevrt cudnn cudnn_adv cudnn_adv_infer cudnn_adv_train cudnn_cnn \
    cudnn_cnn_infer cudnn_cnn_train cudnn_engines_precompiled cudnn_engines_runtime_compiled \
    cudnn_graph cudnn_heuristic cudnn_ops cudnn_ops_infer cudnn_ops_train cudss cufft cufftmp \
    cufile cupti curand cusolver cusolvermg cusolvermp cusparse cusparselt custatevec cutensor \
    cutensormg cutensornet nccl nppc nppial nppicc nppidei nppif nppig nppim nppist nppisu nppitc \
    npps nvcomp nvimgcodec nvinfer nvinfer_dispatch nvinfer_lean nvinfer_plugin nvjpeg nvjpeg2k \
    nvshmem_device nvshmem_host nvtiff";

/// Compares the package's device code with what is wanted, and returns what it has.
pub(super) fn check<'a>(
    package: &'a Package,
    limits: &Limits,
    findings: &mut Findings<'a>,
) -> Targets {
    let binaries = binaries_that_count(package);

    let mut targets = Targets::default();
    for (_, code) in &binaries {
        targets.add(&code.targets);
    }

    let mut gpus = Vec::new();
    for &(architecture, kind) in &limits.architectures {
        check_one(&targets, architecture, kind, findings);

        // A GPU for which the package has nothing has got its error just now.
        if targets.runs_on(architecture.number) && !gpus.contains(&architecture) {
            gpus.push(architecture);
        }
    }

    for (path, file) in &package.files {
        if !file.device_code.is_empty() && !limits.with_fewer_architectures.has_file(path) {
            check_gaps(path, &file.device_code, &gpus, findings);
        }
    }

    for (path, code) in binaries {
        if code.has_debug_code {
            findings.warn(Warning::DebugDeviceCode { path });
        }
    }
    targets
}

/// The binaries with device code. NVIDIA's libraries count only if there are no others: they have
/// code for every GPU, which would hide that the project's own binaries do not.
fn binaries_that_count(package: &Package) -> Vec<(&str, &DeviceCode)> {
    let (nvidias, own): (Vec<_>, Vec<_>) = package
        .files
        .iter()
        .map(|(path, file)| (path.as_str(), &file.device_code))
        .filter(|(_, code)| !code.is_empty())
        .partition(|(path, _)| is_nvidia_library(path));

    if own.is_empty() {
        return nvidias;
    }

    for (path, _) in nvidias {
        debug!("the device code of {path} does not count, since that library is NVIDIA's");
    }
    own
}

/// Knows names such as `libcublas.so.12`, `libcublas_static.a`, `cublas64_12.dll`, `nvinfer_10.dll`
/// and auditwheel's `libcublas-1a2b.so.12`.
fn is_nvidia_library(path: &str) -> bool {
    let name = name_of(path).trim_start_matches("lib").to_lowercase();
    let stem = name.split(['.', '-']).next().unwrap_or(&name);
    let stem = stem
        .trim_end_matches("_static")
        .trim_end_matches(|c: char| c.is_ascii_digit() || c == '_');

    has_word(NVIDIA_LIBRARIES, stem)
}

fn check_one(
    targets: &Targets,
    architecture: Architecture,
    kind: CodeKind,
    findings: &mut Findings,
) {
    let has_machine_code = targets.machine_code.contains(&architecture);
    let has_ptx = targets.ptx.contains(&architecture);

    match kind {
        CodeKind::Ptx if !has_ptx => findings.fail(AuditError::NoPtx(architecture)),
        CodeKind::Ptx => {}
        _ if !has_machine_code && has_ptx => findings.fail(AuditError::OnlyPtx(architecture)),
        _ if !has_machine_code => findings.fail(AuditError::NoMachineCode(architecture)),
        CodeKind::Both if !has_ptx => findings.warn(Warning::NoPtx(architecture)),
        CodeKind::Both | CodeKind::MachineCode => {}
    }
}

/// A gap in only some source files is no error. NVIDIA's static libraries, and all code that picks a
/// kernel by the GPU, have a file for each architecture.
fn check_gaps<'a>(
    path: &'a str,
    code: &DeviceCode,
    gpus: &[Architecture],
    findings: &mut Findings<'a>,
) {
    let mut lacking = Vec::new();
    let mut incomplete = Vec::new();
    for &gpu in gpus {
        if !code.targets.runs_on(gpu.number) {
            lacking.push(gpu);
        } else if !is_nvidia_library(path)
            && code.parts.iter().any(|part| !part.runs_on(gpu.number))
        {
            incomplete.push(gpu);
        }
    }

    if !lacking.is_empty() {
        findings.fail(AuditError::BinaryLacks { path, lacking });
    }
    if !incomplete.is_empty() {
        findings.warn(Warning::KernelsLack { path, incomplete });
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
            assert!(super::is_nvidia_library(path), "{path}");
        }
        for path in [
            "libcublas_wrap.so",
            "cudnn/libengine.so",
            "libcudnn_backend.so.1",
        ] {
            assert!(!super::is_nvidia_library(path), "{path}");
        }
    }
}
