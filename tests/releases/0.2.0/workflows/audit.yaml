agents:
  - name: auditor
    instructions: auditor
    tools: [lookup, upsert, send, decline, dump]
    output:
      type: object
      required: [results]
      properties: {results: {type: array, items: {type: string}}}
    review: always
