apiVersion: 1
providers:
  - name: keystate
    folder: keystate
    type: file
    options:
      path: /etc/grafana/dashboards/keystate
