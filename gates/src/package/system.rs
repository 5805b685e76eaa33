//! The libraries that every machine has, or that belong to its GPU driver, and the system's library folders.

use std::path::{Path, PathBuf};

use crate::host::binary::BinaryFormat;
use crate::host::env::Env;
use crate::host::glob::Pattern;

/// By name and not by folder: cuDNN from a distribution's package lies beside libc, and users lack it.
const LINUX: &[&str] = &[
    "libc",
    "libm",
    "libmvec",
    "libdl",
    "librt",
    "libpthread",
    "libutil",
    "libresolv",
    "libnsl",
    "libanl",
    "libcrypt",
    "libgcc_s",
    "libstdc++",
    "libatomic",
    "libz",
    "libGL",
    "libEGL",
    "libX11",
    "libXext",
    "libcuda",
    "libnvcuvid",
    "libnvoptix",
];
const WINDOWS: &[&str] = &[
    "advapi32",
    "bcrypt",
    "bcryptprimitives",
    "cfgmgr32",
    "comctl32",
    "comdlg32",
    "crypt32",
    "d3d11",
    "d3d12",
    "dbghelp",
    "dxgi",
    "gdi32",
    "imm32",
    "iphlpapi",
    "kernel32",
    "msvcrt",
    "mswsock",
    "ncrypt",
    "netapi32",
    "ntdll",
    "ole32",
    "oleaut32",
    "opengl32",
    "powrprof",
    "psapi",
    "rpcrt4",
    "secur32",
    "setupapi",
    "shell32",
    "shlwapi",
    "ucrtbase",
    "user32",
    "userenv",
    "version",
    "winhttp",
    "wininet",
    "winmm",
    "ws2_32",
    "wsock32",
    "nvcuda",
    "nvml",
    "nvapi64",
    "nvcuvid",
    "nvencodeapi64",
];

pub fn provides(name: &str, format: BinaryFormat) -> bool {
    if format == BinaryFormat::Pe {
        let name = name.to_lowercase();
        return name.starts_with("api-ms-")
            || name.starts_with("ext-ms-")
            || WINDOWS.contains(&name.trim_end_matches(".dll"));
    }
    ["ld-linux", "ld64.", "libnvidia-"].iter().any(|prefix| name.starts_with(prefix))
        || LINUX.contains(&name.split(".so").next().unwrap_or(name))
}

/// Installers put these into System32, but a fresh Windows does not have them.
pub fn is_redistributable(name: &str) -> bool {
    ["vcruntime", "msvcp1", "msvcr1", "vcomp", "concrt", "libomp", "cu", "nv"]
        .iter()
        .any(|prefix| name.to_lowercase().starts_with(prefix))
}

/// Where the loader looks last. PATH and LD_LIBRARY_PATH are left out: they depend on the caller's shell.
pub fn folders(format: BinaryFormat, env: &Env) -> Vec<PathBuf> {
    if format == BinaryFormat::Pe {
        return env.get("SystemRoot").map(|root| Path::new(root).join("System32")).into_iter().collect();
    }
    let settings = Pattern::wild("/etc/ld.so.conf.d/*.conf");
    let files = settings
        .expand(Path::new("/"), &Default::default())
        .unwrap_or_default()
        .into_iter()
        .chain(["/etc/ld.so.conf".into()]);
    let listed: String = files.filter_map(|file| std::fs::read_to_string(file).ok()).map(|text| text + "\n").collect();
    listed
        .lines()
        .map(str::trim)
        .filter(|line| line.starts_with('/'))
        .chain(["/lib64", "/usr/lib64", "/lib", "/usr/lib"])
        .map(PathBuf::from)
        .collect()
}
