//! The libraries that every machine has, or that belong to its GPU driver, and the system's library folders.

use std::path::{Path, PathBuf};

use gates_host::binary::{self, Binary, BinaryFormat};
use gates_host::env::Env;
use gates_host::glob::Pattern;

/// By name and not by folder: cuDNN from a distribution's package lies beside libc, and users lack it.
/// With their versions, since a project may have a `libutil.so` of its own.
const LINUX: &str = "libc.so.6 libm.so.6 libmvec.so.1 libdl.so.2 librt.so.1 libpthread.so.0 libutil.so.1 libresolv.so.2 \
    libnsl.so.1 libanl.so.1 libcrypt.so.1 libgcc_s.so.1 libstdc++.so.6 libatomic.so.1 libz.so.1";
/// These load the GPU's driver, or are loaded by it, so they must be of its age and not of the package's.
const LINUX_GRAPHICS: &str = "libcuda libnvcuvid libnvoptix libvulkan libGL libEGL libGLX libOpenGL libGLdispatch \
    libGLESv1_CM libGLESv2 libglapi libgbm libdrm libX11 libX11-xcb libXext libxcb libxcb-dri2 libxcb-dri3 \
    libwayland-client libwayland-egl";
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

const WINDOWS: &str = "advapi32 authz avrt bcrypt bcryptprimitives cabinet cfgmgr32 combase comctl32 comdlg32 crypt32 \
    d2d1 d3d9 d3d11 d3d12 d3dcompiler_47 dbgeng dbghelp dinput8 dnsapi dsound dwmapi dwrite dxcore dxgi dxva2 gdi32 \
    gdiplus glu32 hid imagehlp imm32 iphlpapi kernel32 kernelbase mf mfplat mfreadwrite mpr mscoree msi msimg32 \
    msvcrt mswsock ncrypt netapi32 normaliz ntdll ole32 oleacc oleaut32 opengl32 pdh powrprof propsys psapi rpcrt4 \
    secur32 setupapi shcore shell32 shlwapi ucrtbase urlmon user32 userenv usp10 uxtheme version winhttp wininet \
    winmm winspool.drv wintrust winusb wldap32 ws2_32 wsock32 wtsapi32 activeds cryptnet cryptui credui d3d10 d3d10_1 ddraw esent \
    fwpuclnt httpapi icu icuin icuuc loadperf lz32 mfcore msacm32 odbc32 odbccp32 oledlg rasapi32 rstrtmgr sfc sspicli \
    uiautomationcore virtdisk wevtapi windowscodecs winscard wlanapi xinput1_4 xmllite";
const WINDOWS_GRAPHICS: &str = "nvcuda nvml nvapi64 nvcuvid nvencodeapi64 nvofapi64 vulkan-1";
const WINDOWS_PREFIXES: [&str; 2] = ["api-ms-", "ext-ms-"];

pub fn provides(name: &str, format: BinaryFormat) -> bool {
    let lowercase = name.to_lowercase();
    let (stem, lists, prefixes) = match format {
        BinaryFormat::Pe => (
            lowercase.trim_end_matches(".dll"),
            [WINDOWS, WINDOWS_GRAPHICS],
            &WINDOWS_PREFIXES[..],
        ),
        BinaryFormat::Elf => (
            name.split(".so").next().unwrap_or(name),
            [LINUX, LINUX_GRAPHICS],
            &LINUX_PREFIXES[..],
        ),
    };

    prefixes.iter().any(|prefix| stem.starts_with(prefix))
        || lists
            .iter()
            .flat_map(|list| list.split_whitespace())
            .any(|known| known == stem || known == name)
}

/// Installers put these into System32, but a fresh Windows does not have them.
pub fn is_redistributable(name: &str) -> bool {
    [
        "vcruntime",
        "msvcp1",
        "msvcr1",
        "vcomp",
        "concrt",
        "libomp",
        "cu",
        "nv",
    ]
    .iter()
    .any(|prefix| name.to_lowercase().starts_with(prefix))
}

/// Where the loader looks last.
pub fn folders(format: BinaryFormat, env: &Env) -> Vec<PathBuf> {
    if format == BinaryFormat::Pe {
        return env
            .get("SystemRoot")
            .map(|root| Path::new(root).join("System32"))
            .into_iter()
            .collect();
    }

    let settings = Pattern::wild("/etc/ld.so.conf.d/*.conf");
    let files = settings
        .expand(Path::new("/"), &Default::default())
        .unwrap_or_default()
        .into_iter()
        .chain(["/etc/ld.so.conf".into()]);
    let listed: String = files
        .filter_map(|file| std::fs::read_to_string(file).ok())
        .map(|text| text + "\n")
        .collect();
    listed
        .lines()
        .map(str::trim)
        .filter(|line| line.starts_with('/'))
        .chain(["/lib64", "/usr/lib64", "/lib", "/usr/lib"])
        .map(PathBuf::from)
        .collect()
}

/// This machine's own copy of an ELF library, for the processor of the binary that needs it.
pub fn own_copy(name: &str, user: &Binary) -> Option<Binary> {
    let copies = folders(BinaryFormat::Elf, &Env::default())
        .into_iter()
        .map(|folder| binary::read(&folder.join(name)));
    copies
        .flatten()
        .flatten()
        .find(|copy| copy.machine == user.machine)
}
