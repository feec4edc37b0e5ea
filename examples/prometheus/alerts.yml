---
groups:
  - name: airlock
    rules:
      - alert: AirlockWatchdogSilent
        expr: time() - airlock_watchdog_last_write_timestamp_seconds > 120
        annotations:
          summary: The watchdog has stopped, so every sandbox on the host is cut.
      - alert: AirlockQuarantined
        expr: airlock_quarantined == 1
        annotations:
          summary: A sandbox waits for `airlock release`.
      - alert: AirlockCut
        expr: airlock_lease_open == 0 unless airlock_quarantined == 1
        for: 5m
        annotations:
          summary: A running sandbox has no lease; `airlock status` says why.
      - alert: AirlockTampering
        expr: increase(airlock_host_records_total{reason=~"repaired|journal_tampered"}[15m]) > 0
        annotations:
          summary: Something on the host changed a sandbox's ruleset, link or journal.
      - alert: AirlockWarning
        expr: increase(airlock_host_records_total{reason=~"threshold_exceeded|watcher_.*"}[15m]) > 0
        annotations:
          summary: A threshold or the watcher warns about a sandbox; see `airlock logs`.
      - alert: AirlockBudgetNearlySpent
        expr: airlock_budget_used_ratio > 0.9
        annotations:
          summary: A sandbox will soon be refused.
