# The outline judge of rules/article.yaml. Set `url` and `model` to those of any OpenAI-compatible server, then:
#   keystate observe examples/observers.yaml
observers:
  - scope: article
    state: outline_quality
    judge:
      url: http://127.0.0.1:8080/v1
      model: local
      # key_variable: OPENAI_API_KEY
      rubric: >
        The outline has an opening, sections that follow from each other, and an ending.
        Each section names its sources, and opposing views get a section of their own.
