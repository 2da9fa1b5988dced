format: jb-book
root: book/index
parts:
  - caption: Estimating the error
    numbered: 1
    chapters:
      - file: book/sure
      - file: book/divergence
      - file: book/operator
      - file: book/svsure
      - file: book/figure3
      - file: book/figure4
  - caption: A beating artery
    numbered: 1
    chapters:
      - file: book/artery_space
      - file: book/artery_time
      - file: book/two_models
      - file: book/identify
      - file: book/pde_covariance
      - file: book/replication
  - caption: What else SURE can choose
    numbered: 1
    chapters:
      - file: book/blending
      - file: book/family
      - file: book/training
      - file: book/reconstruction
  - caption: Real scans
    numbered: 1
    chapters:
      - file: book/noise_sources
      - file: book/unknown_noise
      - file: book/texture
      - file: book/photon_transfer
      - file: book/groups
      - file: book/own_scan
      - file: book/cine
      - file: book/real_aorta
  - caption: Series
    numbered: 1
    chapters:
      - file: book/low_rank
      - file: book/t2_map
  - caption: Judging a result
    numbered: 1
    chapters:
      - file: book/deciding
      - file: book/detection
  - caption: Reference
    chapters:
      - file: book/pipelines
      - file: book/performance
      - file: book/teaching
      - file: book/notation
      - file: book/command_line
      - file: book/api
      - file: book/troubleshooting
      - file: book/reproducibility
      - file: book/contributing
      - file: book/citing
      - file: book/bibliography
