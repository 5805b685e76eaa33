//! Which compiler builds the project on Windows.

use gates_host::Os;
use tracing::debug;

use super::new_config::NewConfig;
use super::scan::Scan;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum WindowsCompiler {
    /// Also clang-cl, which needs MSVC's environment.
    Msvc,
    MinGw,
    Clang,
}

impl WindowsCompiler {
    /// Tells the compiler by its name or path, as `CC` has it.
    pub(super) fn named(program: &str) -> WindowsCompiler {
        let file_name = program.rsplit(['/', '\\']).next().unwrap_or(program);
        let name = file_name.to_lowercase();

        if name.contains("clang") && !name.contains("clang-cl") {
            WindowsCompiler::Clang
        } else if name.contains("gcc") || name.contains("g++") {
            WindowsCompiler::MinGw
        } else {
            WindowsCompiler::Msvc
        }
    }

    /// The compiler for a project. `of_preset` is the one that its CMake preset names.
    pub(super) fn choose(
        scan: &Scan,
        uses_cuda: bool,
        of_preset: Option<WindowsCompiler>,
    ) -> WindowsCompiler {
        if uses_cuda {
            debug!("picked msvc for Windows, since nvcc takes no other compiler there");
            return WindowsCompiler::Msvc;
        }

        if let Some(compiler) = of_preset {
            debug!(
                "picked {} for Windows, going by the preset",
                compiler.tool()
            );
            return compiler;
        }

        WindowsCompiler::of_host(scan)
    }

    /// The compiler that this host has, or else MSVC, which is the usual one.
    fn of_host(scan: &Scan) -> WindowsCompiler {
        if Os::HERE != Os::Windows {
            debug!("picked msvc for Windows, since a Windows host cannot be seen from here");
            return WindowsCompiler::Msvc;
        }

        for variable in ["CXX", "CC"] {
            if let Some(program) = scan.env.text(variable) {
                let compiler = WindowsCompiler::named(program);
                debug!(
                    "picked {} for Windows, going by {variable}",
                    compiler.tool()
                );
                return compiler;
            }
        }

        if gates_toolchain::has_msvc(scan.env, scan.root, scan.owner) {
            debug!("picked msvc for Windows, since it is installed");
            return WindowsCompiler::Msvc;
        }

        for compiler in [WindowsCompiler::MinGw, WindowsCompiler::Clang] {
            if scan.env.which(compiler.tool(), scan.root).is_some() {
                debug!(
                    "picked {} for Windows, since it is on PATH",
                    compiler.tool()
                );
                return compiler;
            }
        }

        debug!("picked msvc for Windows, since no compiler was found");
        WindowsCompiler::Msvc
    }

    /// Its name in `[tools]`. Except for MSVC, that is also the name of its C compiler.
    pub(super) fn tool(self) -> &'static str {
        match self {
            WindowsCompiler::Msvc => "msvc",
            WindowsCompiler::MinGw => "gcc",
            WindowsCompiler::Clang => "clang",
        }
    }

    pub(super) fn add_to(self, config: &mut NewConfig) {
        let cxx = match self {
            WindowsCompiler::MinGw => "g++",
            WindowsCompiler::Clang => "clang++",
            WindowsCompiler::Msvc => {
                let entry = r#"msvc = "*" # On Windows only"#;
                config.tools.push(entry.to_owned());
                return;
            }
        };
        let c = self.tool();

        let entry = format!(r#"{c} = {{ when = "os == 'windows'" }}"#);
        config.tools.push(entry);
        config.env.extend([
            format!(r#"CC.windows = "{{{{ env.CC | default('{c}') }}}}""#),
            format!(r#"CXX.windows = "{{{{ env.CXX | default('{cxx}') }}}}""#),
        ]);
    }
}

#[cfg(test)]
mod tests {
    use super::WindowsCompiler::{self, Clang, MinGw, Msvc};

    #[test]
    fn a_compiler_is_known_by_its_file_name() {
        for (program, expected) in [
            ("cl.exe", Msvc),
            ("C:/gcc/clang-cl", Msvc),
            (r"C:\LLVM\bin\Clang++.exe", Clang),
            ("x86_64-w64-mingw32-g++", MinGw),
            ("gcc", MinGw),
        ] {
            assert_eq!(WindowsCompiler::named(program), expected, "{program}");
        }
    }
}
