/* Stands in for cmd\git.exe and bin\sh.exe of Git for Windows: puts Git's folders on PATH, and starts the
   program that has this one's name. */
#include <stdio.h>
#include <windows.h>

int wmain(void) {
  static wchar_t top[MAX_PATH], program[MAX_PATH], inherited[32768], path[32768];
  GetModuleFileNameW(NULL, top, MAX_PATH);
  wchar_t *name = wcsrchr(top, '\\');
  *name++ = 0;
  *wcsrchr(top, '\\') = 0;
  _snwprintf(program, MAX_PATH, L"%ls\\%ls\\bin\\%ls", top, _wcsicmp(name, L"git.exe") ? L"usr" : L"mingw64", name);

  GetEnvironmentVariableW(L"PATH", inherited, ARRAYSIZE(inherited));
  _snwprintf(path, ARRAYSIZE(path), L"%ls\\mingw64\\bin;%ls\\usr\\bin;%ls", top, top, inherited);
  SetEnvironmentVariableW(L"PATH", path);
  SetEnvironmentVariableW(L"MSYSTEM", L"MINGW64");

  STARTUPINFOW startup = {
      .cb = sizeof startup,
      .dwFlags = STARTF_USESTDHANDLES,
      .hStdInput = GetStdHandle(STD_INPUT_HANDLE),
      .hStdOutput = GetStdHandle(STD_OUTPUT_HANDLE),
      .hStdError = GetStdHandle(STD_ERROR_HANDLE),
  };
  PROCESS_INFORMATION child;
  DWORD code = 1;
  if (CreateProcessW(program, GetCommandLineW(), NULL, NULL, TRUE, 0, NULL, NULL, &startup, &child)) {
    WaitForSingleObject(child.hProcess, INFINITE);
    GetExitCodeProcess(child.hProcess, &code);
  }
  return code;
}
