; For Inno Setup 6.3 or later. installers.py defines Version, Bundle, Icon and Level.

[Setup]
AppId=companion-desktop
AppName=Companion
AppVersion={#Version}
VersionInfoVersion={#Version}
; For this user alone, so that no administrator is needed.
PrivilegesRequired=lowest
DefaultDirName={autopf}\Companion
DisableProgramGroupPage=yes
ArchitecturesAllowed=x64compatible
ArchitecturesInstallIn64BitMode=x64compatible
; The first version that honours the manifest's code page.
MinVersion=10.0.18362
SetupIconFile={#Icon}
UninstallDisplayIcon={app}\companion-desktop.exe
WizardStyle=modern
Compression=lzma2/{#Level}
SolidCompression=yes

[Tasks]
Name: desktopicon; Description: "{cm:CreateDesktopIcon}"; Flags: unchecked

[InstallDelete]
; An older version's libraries and migrations would be found beside the new ones.
Type: filesandordirs; Name: "{app}\_internal"

[Files]
Source: "{#Bundle}\*"; DestDir: "{app}"; Flags: recursesubdirs ignoreversion

[Icons]
Name: "{autoprograms}\Companion"; Filename: "{app}\companion-desktop.exe"
Name: "{autodesktop}\Companion"; Filename: "{app}\companion-desktop.exe"; Tasks: desktopicon

[Registry]
; The app writes this value when it is told to start at login.
Root: HKCU; Subkey: "Software\Microsoft\Windows\CurrentVersion\Run"; ValueType: none; ValueName: "companion-desktop"; Flags: dontcreatekey uninsdeletevalue

[Run]
Filename: "{app}\companion-desktop.exe"; Description: "{cm:LaunchProgram,Companion}"; Flags: nowait postinstall skipifsilent
