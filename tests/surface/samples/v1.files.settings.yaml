version: 1
files:
  judged: [out/**]
  ignored: ["*.log", "app.db:sessions"]
