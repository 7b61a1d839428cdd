# Grafana fills in the variables from its own environment.
apiVersion: 1
datasources:
  - name: keystate
    uid: keystate
    type: influxdb
    access: proxy
    url: ${KEYSTATE_INFLUX_URL}
    jsonData:
      version: InfluxQL
      dbName: ${KEYSTATE_INFLUX_BUCKET}
      httpMode: POST
      httpHeaderName1: Authorization
      # Objectives are written every 10 s. A shorter interval could be empty.
      timeInterval: 15s
    secureJsonData:
      httpHeaderValue1: Token ${KEYSTATE_INFLUX_TOKEN}
