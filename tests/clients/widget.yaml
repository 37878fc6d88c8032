apiVersion: example.com/v1
kind: Widget
metadata: {name: shop}
spec: {size: 2}
