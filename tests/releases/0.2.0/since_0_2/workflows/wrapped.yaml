agents:
  - {name: program, command: [python3, program.py], gateway: true}
