"""Text that would run, load something or pass for the page's own, if it were ever taken as markup."""

NAME = "<img src=x onerror=alert(1)>\"'&amp;</title>"

MARKDOWN = """# Findings

**Bold**, `code`, and [a safe link](https://example.com/report).

<script>alert(1)</script> <img src=x onerror=alert(1)> <form action="/x"><input autofocus></form>

<style>main { display: none }</style>

![leak](https://example.com/pixel.png?secret=1) [![nested](https://example.com/a.png)](https://example.com/b)

[script](javascript:alert(1)) [cased](JaVaScRiPt:alert(1)) [entity](java&#115;cript:alert(1)) <vbscript:alert(1)>
[data](data:text/html,x) ![inline](data:image/png;base64,AAAA) [ours](/console/tasks) [bare](//example.com)
[quoted](https://example.com/"onmouseover="alert(1) "a\\" onclick=\\"alert(1)") [referred][r]

[r]: javascript:alert(1)

```"><script>alert(1)</script>
</code></pre><script>alert(1)</script>
```

| Left | Right |
|:-----|------:|
| <b>1</b> | 2 |
"""
