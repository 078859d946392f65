"""The `companion` entry point: opens the window, or with any arguments runs the CLI without importing Qt."""

import multiprocessing
import sys


def main() -> int:
    multiprocessing.freeze_support()
    if arguments := sys.argv[1:]:
        from companion import cli
        from ui.backups.audio_check import check_audio_devices

        return cli.main(arguments, check_audio_devices)

    from ui.shell.launch import launch_window

    return launch_window()


if __name__ == "__main__":
    sys.exit(main())
