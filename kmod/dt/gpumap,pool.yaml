# SPDX-License-Identifier: GPL-2.0
%YAML 1.2
---
$id: http://devicetree.org/schemas/misc/gpumap,pool.yaml#
$schema: http://devicetree.org/meta-schemas/core.yaml#

title: Pool of contiguous buffers that a GPU driver can pin

maintainers:
  - The gpumap developers

description:
  Names the reserved memory from which /dev/gpumap gives out buffers. A system
  has at most one such node. With none, the pool is taken from the page
  allocator when the module loads.

properties:
  compatible:
    const: gpumap,pool

  memory-region:
    maxItems: 1
    description:
      A child of /reserved-memory that starts and ends on a page boundary.
      Drivers pin its pages and reach them through the kernel's linear map, so
      it must have neither no-map nor reusable, must not be claimed by another
      allocator through a compatible, and must lie outside movable memory.

required:
  - compatible
  - memory-region

additionalProperties: false

examples:
  - |
    gpumap {
        compatible = "gpumap,pool";
        memory-region = <&gpumap_region>;
    };
