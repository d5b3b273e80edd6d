# Prometheus alert rules. They expect the scrape job to be named orecart.
groups:
  - name: orecart
    rules:
      - alert: OrecartDown
        expr: up{job="orecart"} == 0
        for: 2m
        annotations:
          summary: "{{ $labels.instance }} is not answering"
      - alert: OrecartDeviceStopped
        expr: orecart_device_state{state=~"degraded|hung|failed"} == 1
        for: 1m
        annotations:
          summary: "{{ $labels.device }} on {{ $labels.instance }} is {{ $labels.state }}"
      - alert: OrecartUnhealthy
        expr: orecart_faults > 0
        for: 10m
        annotations:
          summary: "{{ $labels.instance }} has a fault, which its /healthz names"
      - alert: OrecartNoWork
        expr: max by (instance, miner) (orecart_server_active) == 0
        for: 5m
        annotations:
          summary: "No server gives {{ $labels.miner }} on {{ $labels.instance }} any work"
      - alert: OrecartRateFell
        expr: avg_over_time(orecart_rate{algo!="signum"}[15m]) < 0.8 * avg_over_time(orecart_rate[1d])
        for: 15m
        annotations:
          summary: "{{ $labels.miner }} on {{ $labels.instance }} is over 20% below its usual rate"
      - alert: OrecartSharesLost
        expr: >
          sum by (instance, miner) (increase(orecart_shares_total{verdict!="accepted"}[1h]))
          > 3 + 0.05 * sum by (instance, miner) (increase(orecart_shares_total[1h]))
        annotations:
          summary: "Over 5% of the shares of {{ $labels.miner }} on {{ $labels.instance }} are rejected or stale"
      - alert: OrecartHardwareErrors
        expr: increase(orecart_hardware_errors_total[1h]) > 2
        annotations:
          summary: "{{ $labels.device }} on {{ $labels.instance }} gives wrong results"
      - alert: OrecartTooHot
        expr: orecart_temperature_celsius > 88 or ignoring (state) orecart_device_state{state="hot"} == 1
        for: 5m
        annotations:
          summary: "{{ $labels.device }} on {{ $labels.instance }} is too hot"
      - alert: OrecartPlotsMissing
        expr: orecart_plot_bytes < 0.95 * max_over_time(orecart_plot_bytes[1d])
        for: 15m
        annotations:
          summary: "{{ $labels.device }} on {{ $labels.instance }} has lost plots"
