//! Which compiler builds the project on Windows.

use gates_host::Os;

use super::new_config::NewConfig;
use super::scan::Scan;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WindowsCompiler {
    Msvc,
    MinGw,
    Clang,
}

impl WindowsCompiler {
    /// From a compiler's name or path, as in `CC`.
    pub fn named(program: &str) -> WindowsCompiler {
        let name = program
            .rsplit(['/', '\\'])
            .next()
            .unwrap_or(program)
            .to_lowercase();
        if name.contains("clang") && !name.contains("clang-cl") {
            WindowsCompiler::Clang
        } else if name.contains("gcc") || name.contains("g++") {
            WindowsCompiler::MinGw
        } else {
            WindowsCompiler::Msvc
        }
    }

    /// The one that this host has. From Linux that cannot be seen, and MSVC is the usual one.
    pub fn of_host(scan: &Scan) -> WindowsCompiler {
        if Os::HERE != Os::Windows {
            return WindowsCompiler::Msvc;
        }
        if let Some(program) = scan.env.text("CXX").or(scan.env.text("CC")) {
            return WindowsCompiler::named(program);
        }
        if gates_toolchain::has_msvc(scan.env, scan.root, scan.owner) {
            return WindowsCompiler::Msvc;
        }

        let on_path = ["gcc", "clang"]
            .into_iter()
            .find(|name| scan.env.which(name, scan.root).is_some());
        on_path.map_or(WindowsCompiler::Msvc, WindowsCompiler::named)
    }

    /// Its entry in `[tools]`, which is also the name of its C compiler unless it is MSVC.
    pub fn tool(self) -> &'static str {
        match self {
            WindowsCompiler::Msvc => "msvc",
            WindowsCompiler::MinGw => "gcc",
            WindowsCompiler::Clang => "clang",
        }
    }

    pub fn add_to(self, config: &mut NewConfig) {
        if self == WindowsCompiler::Msvc {
            config
                .tools
                .push(r#"msvc = "*" # On Windows only"#.to_owned());
            return;
        }

        let (c, cxx) = if self == WindowsCompiler::MinGw {
            ("gcc", "g++")
        } else {
            ("clang", "clang++")
        };

        config
            .tools
            .push(format!(r#"{c} = {{ when = "os == 'windows'" }}"#));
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
        let names = [
            "cl.exe",
            "C:/gcc/clang-cl",
            r"C:\LLVM\bin\Clang++.exe",
            "x86_64-w64-mingw32-g++",
            "gcc",
        ];
        assert_eq!(
            names.map(WindowsCompiler::named),
            [Msvc, Msvc, Clang, MinGw, MinGw]
        );
    }
}
