//! The libraries that every machine has or that belong to its GPU driver, and the system's library
//! folders.

use std::fs::File;
use std::path::{Path, PathBuf};

use gates_host::binary::{self, Binary, BinaryFormat, Symbols};
use gates_host::cancel::CancelToken;
use gates_host::env::Env;
use gates_host::glob::Pattern;
use gates_host::text;
use tracing::debug;

/// Libraries are known by name and not by folder: cuDNN from a distribution's package lies beside
/// libc, and users lack it. The names have versions, since a project may have its own `libutil.so`.
const LINUX: &str = "\
    libc.so.6 libm.so.6 libmvec.so.1 libdl.so.2 librt.so.1 libpthread.so.0 libutil.so.1 \
    libresolv.so.2 libnsl.so.1 libanl.so.1 libcrypt.so.1 libgcc_s.so.1 libstdc++.so.6 \
    libatomic.so.1 libz.so.1";
/// These load the GPU's driver, or are loaded by it, so they must match the user's driver.
const LINUX_GRAPHICS: &str = "\
    libcuda libnvcuvid libnvoptix libvulkan libGL libEGL libGLX libOpenGL libGLdispatch \
    libGLESv1_CM libGLESv2 libglapi libgbm libdrm libX11 libX11-xcb libXext libxcb libxcb-dri2 \
    libxcb-dri3 libwayland-client libwayland-egl";
const LINUX_PREFIXES: [&str; 8] = [
    "ld-linux",
    "ld-musl-",
    "libc.musl-",
    "ld64.",
    "libnvidia-",
    "libdrm_",
    "libGLX_",
    "libEGL_",
];

const WINDOWS: &str = "\
    advapi32 authz avrt bcrypt bcryptprimitives cabinet cfgmgr32 combase comctl32 comdlg32 \
    crypt32 d2d1 d3d9 d3d11 d3d12 d3dcompiler_47 dbgeng dbghelp dinput8 dnsapi dsound dwmapi \
    dwrite dxcore dxgi dxva2 gdi32 gdiplus glu32 hid imagehlp imm32 iphlpapi kernel32 kernelbase \
    mf mfplat mfreadwrite mpr mscoree msi msimg32 msvcrt mswsock ncrypt netapi32 normaliz ntdll \
    ole32 oleacc oleaut32 opengl32 pdh powrprof propsys psapi rpcrt4 secur32 setupapi shcore \
    shell32 shlwapi ucrtbase urlmon user32 userenv usp10 uxtheme version winhttp wininet winmm \
    winspool.drv wintrust winusb wldap32 ws2_32 wsock32 wtsapi32 activeds cryptnet cryptui credui \
    d3d10 d3d10_1 ddraw esent fwpuclnt httpapi icu icuin icuuc loadperf lz32 mfcore msacm32 \
    odbc32 odbccp32 oledlg rasapi32 rstrtmgr sfc sspicli uiautomationcore virtdisk wevtapi \
    windowscodecs winscard wlanapi xinput1_4 xmllite aclui ktmw32 \
    ntdsapi query webservices";
const WINDOWS_GRAPHICS: &str = "nvcuda nvml nvapi64 nvcuvid nvencodeapi64 nvofapi64 vulkan-1";
const WINDOWS_PREFIXES: [&str; 2] = ["api-ms-", "ext-ms-"];

/// Installers put DLLs whose names start with these into System32, but a fresh Windows has none.
const REDISTRIBUTABLE_PREFIXES: [&str; 8] = [
    "vcruntime",
    "msvcp1",
    "msvcr1",
    "vcomp",
    "concrt",
    "libomp",
    "cu",
    "nv",
];

/// Where ld.so looks after the folders that its settings list.
const BUILT_IN_FOLDERS: [&str; 4] = ["/lib64", "/usr/lib64", "/lib", "/usr/lib"];

/// Whether every machine that can run the package has this library.
pub(crate) fn provides(name: &str, format: BinaryFormat) -> bool {
    match format {
        BinaryFormat::Elf => linux_provides(name),
        BinaryFormat::Pe => windows_provides(name),
    }
}

fn linux_provides(name: &str) -> bool {
    let stem = name.split(".so").next().unwrap_or(name);

    has_word(LINUX, name) || has_word(LINUX_GRAPHICS, stem) || has_prefix(stem, &LINUX_PREFIXES)
}

fn windows_provides(name: &str) -> bool {
    let lowercase = name.to_lowercase();
    let stem = lowercase.trim_end_matches(".dll");

    has_word(WINDOWS, stem)
        || has_word(WINDOWS_GRAPHICS, stem)
        || has_prefix(stem, &WINDOWS_PREFIXES)
}

/// Whether a DLL that was found in System32 is no part of Windows all the same.
pub(crate) fn is_redistributable(name: &str) -> bool {
    has_prefix(&name.to_lowercase(), &REDISTRIBUTABLE_PREFIXES)
}

/// Whether a list of words with spaces between them has this one.
pub(crate) fn has_word(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|known| known == word)
}

fn has_prefix(name: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

/// Where this machine's loader looks last.
pub(crate) fn folders(format: BinaryFormat, env: &Env) -> Vec<PathBuf> {
    match (format, env.get("SystemRoot")) {
        (BinaryFormat::Elf, _) => linux_folders(),
        (BinaryFormat::Pe, Some(root)) => vec![Path::new(root).join("System32")],
        (BinaryFormat::Pe, None) => Vec::new(),
    }
}

fn linux_folders() -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for file in loader_settings() {
        match text::read_if_present(&file) {
            Ok(Some(text)) => {
                let listed = text.lines().map(str::trim);
                folders.extend(
                    listed
                        .filter(|line| line.starts_with('/'))
                        .map(PathBuf::from),
                );
            }
            Ok(None) => {}
            Err(error) => debug!("going on without some of the loader's folders: {error}"),
        }
    }

    folders.extend(BUILT_IN_FOLDERS.map(PathBuf::from));
    folders
}

/// The files that list ld.so's folders.
fn loader_settings() -> Vec<PathBuf> {
    let pattern = Pattern::wild("/etc/ld.so.conf.d/*.conf");

    let mut settings = Vec::new();
    match pattern.expand(Path::new("/"), &CancelToken::default()) {
        Ok(found) => settings.extend(found),
        Err(error) => debug!("going on without some of the loader's folders: {error}"),
    }

    settings.push("/etc/ld.so.conf".into());
    settings
}

/// This machine's copy of an ELF library, for the given processor.
pub(crate) fn installed_copy(name: &str, machine: u32) -> Option<(PathBuf, Binary)> {
    // Most of the folders have no such file, and the loader passes over what it cannot read.
    for folder in linux_folders() {
        let path = folder.join(name);
        if let Ok(Some(copy)) = binary::read(&path)
            && copy.machine == machine
        {
            return Some((path, copy));
        }
    }
    None
}

/// A library of glibc, of the compiler or of zlib, which is much the same on every machine.
pub(crate) struct Runtime {
    pub needs: Vec<String>,
    pub symbols: Symbols,
}

/// `None` for any other library, and if this machine has no copy that can be read.
pub(crate) fn installed_runtime(name: &str, machine: u32) -> Option<Runtime> {
    if !has_word(LINUX, name) && !has_prefix(name, &["ld-linux", "ld64."]) {
        return None;
    }

    let (path, copy) = installed_copy(name, machine)?;
    let symbols = binary::symbols(&File::open(path).ok()?, &copy).ok()?;
    Some(Runtime {
        needs: copy.needs,
        symbols,
    })
}

/// How all symbols start of a driver's library, or of one of NVIDIA's with those that it loads. The
/// machine that audits need not have these.
pub(crate) fn symbol_prefixes(name: &str) -> Option<&'static [&'static str]> {
    match name.split(".so").next()? {
        "libcuda" => Some(&["cu", "cudbg"]),
        "libnvcuvid" => Some(&["cu", "cuvid"]),
        "libcudart" => Some(&["cuda", "__cuda"]),
        "libcublas" | "libcublasLt" => Some(&["cublas"]),
        "libcudnn" => Some(&["cudnn"]),
        "libcufft" => Some(&["cufft"]),
        "libcurand" => Some(&["curand"]),
        "libcusolver" => Some(&["cusolver", "cusparse", "cublas"]),
        "libcusparse" => Some(&["cusparse"]),
        "libnccl" => Some(&["nccl", "pnccl"]),
        "libnvrtc" => Some(&["nvrtc"]),
        "libnvidia-ml" => Some(&["nvml"]),
        "libvulkan" => Some(&["vk"]),
        "libEGL" => Some(&["egl"]),
        "libOpenGL" => Some(&["gl"]),
        _ => None,
    }
}

/// Whether the name is one of the CUDA toolkit's, or of the libraries that NVIDIA adds to it.
pub(crate) fn is_nvidias(name: &str) -> bool {
    let prefixes = [
        "cublas",
        "cuda",
        "cudnn",
        "cudss",
        "cufft",
        "cufile",
        "cuinj",
        "cupti",
        "curand",
        "cusolver",
        "cusparse",
        "custatevec",
        "cutensor",
        "nccl",
        "npp",
        "nv",
    ];
    has_prefix(name.to_lowercase().trim_start_matches("lib"), &prefixes)
}
