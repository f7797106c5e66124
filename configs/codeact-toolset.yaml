# What CodeAct adds to its prompt for a task with a terminal, MCP servers or skills.
terminal:
  system: For a program that needs keyboard input, such as an editor, a REPL or a password prompt, use the `terminal` tool.
  description: >-
    Types keys into a terminal of 160 columns and 40 rows, and returns its screen. The terminal runs a bash of its own,
    which starts with your shell's directory and variables. Its programs keep running between calls, and are never killed.
  parameters:
    keys: >-
      The text to type, with special keys in angle brackets: <Enter>, <Tab>, <Esc>, <Backspace>, <Delete>, <Up>, <Down>,
      <Left>, <Right>, <Home>, <End>, <PageUp>, <PageDown>, <F1> to <F12>, <C-c> for Ctrl-C, <M-x> for Alt-X, and <lt>
      for a "<" that starts none of these. A newline is Enter, which is never added for you. Empty keys only read the screen.
    wait: >-
      The number of seconds to wait, unless the shell's prompt returns sooner. Without it, the call returns after one second
      with no output.

mcp_instructions: "The MCP server {{name}} says:\n{{instructions}}"

skills: "These skills hold instructions for particular kinds of work. Read a skill's file before you do such work.\n{{skills}}"
skill: "- {{name}} ({{path}}): {{description}}"

text_protocol: |-
  Instead of one of those tags, your action may be a call of one of the tools below. Write a string as it is, and any other value as JSON:
  <function=TOOL>
  <parameter=KEY>VALUE</parameter>
  </function>

  {{tools}}
text_tool: "{{name}}: {{description}}\nParameters: {{schema}}"
