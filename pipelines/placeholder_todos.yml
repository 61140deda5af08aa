# yaml-language-server: $schema=../schemas/pipeline.json
description: To-do items from JSONPlaceholder, a public API of made-up data.
owner: data-platform

source:
  type: http
  url: https://jsonplaceholder.typicode.com/todos
  pagination: {type: page, param: _page, size: 100, size_param: _limit}

table:
  name: placeholder.todos
  mode: merge
  key: [id]
  columns:
    id: integer
    user_id: {type: integer, from: userId}
    title: text
    completed: boolean
