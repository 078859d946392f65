from datetime import UTC, datetime, timedelta


class ManualClock:
    def __init__(self, now=datetime(2026, 6, 10, 12, tzinfo=UTC), zone=UTC):
        self.time = now
        self.timezone = zone
        self._boot_time = self.now()

    def now(self):
        return self.time.astimezone(UTC)

    def get_timezone(self):
        return self.timezone

    def get_uptime(self):
        return (self.now() - self._boot_time).total_seconds()

    def jump(self, **duration):
        """Set the wall clock forward or back while no real time passes."""
        self.advance(**duration)
        self._boot_time += timedelta(**duration)

    def reboot(self, **downtime):
        self.advance(**downtime)
        self._boot_time = self.now()

    def advance(self, **duration):
        self.time = self.now() + timedelta(**duration)
