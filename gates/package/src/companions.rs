//! The libraries that NVIDIA's own open by name at run time, and that no header lists.

/// Libraries that another one opens.
#[derive(Debug, PartialEq)]
pub(crate) struct Companion {
    /// A glob of their names.
    pub pattern: String,
    /// Without one of them, the library that opens them does nothing useful.
    pub is_required: bool,
}

fn required(pattern: impl Into<String>) -> Companion {
    Companion {
        pattern: pattern.into(),
        is_required: true,
    }
}

fn optional(pattern: impl Into<String>) -> Companion {
    Companion {
        pattern: pattern.into(),
        is_required: false,
    }
}

/// The companions of the library with this SONAME, or of the DLL with this name.
pub(crate) fn of(name: &str) -> Vec<Companion> {
    let name = name.to_lowercase();
    if let Some(stem) = name.strip_suffix(".dll") {
        return of_dll(without_hash(stem));
    }

    let Some((stem, version)) = name.split_once(".so.") else {
        return Vec::new();
    };
    let major = version.split('.').next().unwrap_or(version);

    match without_hash(stem) {
        "libnvrtc" => vec![required(format!("libnvrtc-builtins.so.{major}.{{?,??}}"))],
        "libnvrtc.alt" => vec![required(format!(
            "libnvrtc-builtins.alt.so.{major}.{{?,??}}"
        ))],
        "libcudnn" if cudnn_has_parts(major) => vec![required(format!("libcudnn_*.so.{major}"))],
        "libcudnn_graph" => vec![optional("libcublasLt.so.??")],
        "libcudnn_engines_runtime_compiled" => vec![optional("libnvrtc.so.{11.2,??}")],
        "libnvinfer" => vec![optional(format!(
            "libnvinfer_builder_resource*.so.{major}.*"
        ))],
        "libcupti" => vec![optional("libnvperf_{host,target}.so")],
        _ => Vec::new(),
    }
}

fn of_dll(stem: &str) -> Vec<Companion> {
    let (stem, version) = stem.split_once("64_").unwrap_or((stem, ""));

    match stem {
        // `nvrtc64_120_0` serves all of CUDA 12, and opens `nvrtc-builtins64_124` in 12.4.
        "nvrtc" => {
            let major = version.get(..2).unwrap_or(version);
            vec![required(format!("nvrtc-builtins64_{major}*.dll"))]
        }
        "cudnn" if cudnn_has_parts(version) => vec![required(format!("cudnn_*64_{version}.dll"))],
        "cudnn_graph" => vec![optional("cublasLt64_??.dll")],
        "cudnn_engines_runtime_compiled" => vec![optional("nvrtc64_*_0.dll")],
        "cupti" => vec![optional("nvperf_{host,target}.dll")],
        _ if stem.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_') == "nvinfer" => {
            vec![optional("nvinfer_builder_resource*.dll")]
        }
        _ => Vec::new(),
    }
}

fn cudnn_has_parts(major: &str) -> bool {
    major.parse().is_ok_and(|major: u32| major >= 8)
}

/// auditwheel and delvewheel add a hash to the name of each library that they copy.
fn without_hash(stem: &str) -> &str {
    match stem.rsplit_once('-') {
        Some((plain, hash)) if hash.bytes().all(|byte| byte.is_ascii_hexdigit()) => plain,
        _ => stem,
    }
}

#[cfg(test)]
mod tests {
    use crate::library_names::LibraryNames;

    #[test]
    fn a_companion_has_the_version_of_its_library() {
        for (library, other, is_companion) in [
            ("libnvrtc.so.12", "libnvrtc-builtins.so.12.4", true),
            ("libnvrtc.so.11.2", "libnvrtc-builtins.so.11.8", true),
            (
                "libnvrtc-1a2b3c4d.so.12.4.127",
                "libnvrtc-builtins.so.12.4",
                true,
            ),
            ("libnvrtc.so.12", "libnvrtc-builtins.so.13.0", false),
            ("libnvrtc.so.12", "libnvrtc-builtins.so.12.4.127", false),
            (
                "libnvrtc-builtins.so.12.4",
                "libnvrtc-builtins.so.12.4",
                false,
            ),
            ("nvrtc64_120_0.dll", "nvrtc-builtins64_124.dll", true),
            ("libcudnn.so.9", "libcudnn_ops.so.9", true),
            ("libcudnn.so.7", "libcudnn_ops.so.7", false),
            ("cudnn64_9.dll", "cudnn_ops64_9.dll", true),
            ("nvinfer_10.dll", "nvinfer_builder_resource_10.dll", true),
        ] {
            let patterns: Vec<_> = super::of(library)
                .into_iter()
                .map(|it| it.pattern)
                .collect();
            let names = LibraryNames::new(&patterns).unwrap();
            assert_eq!(names.contains(other), is_companion, "{library} {other}");
        }
    }
}
