dataset: super-dainiu/ml-bench
image: public.ecr.aws/i5g0m1f6/ml-bench
max_iterations: 10
temperature: 0
eval_timeout_seconds: 120
# ML-Bench's own rule passes an answer that is still running after this long.
survival_seconds: 10

prompts:
  instruction: |
    Here is a machine learning request for the repository {{repository}}:

    {{request}}

    Deliver a bash script named `run.sh` that carries out this request with the repository's code.
    It belongs in the task folder, where your shell starts: {{folder}}
    {{setup_hint}}
    After you finish, `bash run.sh` is run from that folder in a new shell, so the script cannot rely on variables that you have set. If the work takes Python, put that in a .py file and start it from the script.
    Leave no process running. When the script is ready, finish.
  setup_hint: |

    These commands may help with the setup. They have not been run:
    ```bash
    {{code}}
    ```
  reply: >-
    Nobody will answer you here, so decide for yourself and carry on.
    When run.sh is ready, finish in the way that you were told at the start.
  give_up: If you see no way forward, you may give up by finishing.

# The image layers, in sandbox-images/ml-bench/recipes.yaml, of a repository that is not listed below.
default_layers: { framework: torch2, recipe: generic }
# The file that ML-Bench's setup copies to each path in `pictures`.
picture:
  url: https://github.com/gersteinlab/ML-Bench
  commit: 476ffcf1cc3bc047e206427e90c2f683339b0cc7
  file: utils/picture.jpg

# With --environment repository, a URL is fetched once for a run if its path matches and its host is listed here or
# occurs in the row's text. Proctor follows redirects itself, so their hosts need no entry.
cached_downloads:
  hosts:
    - cs.stanford.edu
    - data.dgl.ai
    - data.vision.ee.ethz.ch
    - dgl-data.s3-accelerate.amazonaws.com
    - dl.fbaipublicfiles.com
    - download.pytorch.org
    - efrosgans.eecs.berkeley.edu
    - github.com
    - huggingface.co
    - images.cocodataset.org
    - openaipublic.azureedge.net
    - ossci-datasets.s3.amazonaws.com
    - people.eecs.berkeley.edu
    - raw.githubusercontent.com
    - s3.amazonaws.com
    - s3.us-west-2.amazonaws.com
    - shapenet.cs.stanford.edu
    - snap.stanford.edu
    - storage.googleapis.com
    - www.cs.toronto.edu
    - yann.lecun.com
  path_pattern: '/resolve/|/releases/download/|\.(bin|bz2|ckpt|csv|gz|h5|jpe?g|json|mat|np[yz]|onnx|parquet|pkl|png|pth?|safetensors|tar|tgz|tsv|txt|xz|zip)$'
  # DeepFloyd's weights are gated.
  tokens:
    - url_pattern: '^https://huggingface\.co/DeepFloyd/[\w.-]+/resolve/[\w./-]+$'
      variable: HF_TOKEN

# `commit` is the pin of ML-Bench's submodule. `packages` are installed copies of the repository's code whose
# names cannot be told from its top-level folders.
# These apply to --environment repository: `framework` and `recipe` are the image's layers, `python_path` makes the
# checkout importable, and `pictures` and `downloads` are added to it. A row gets a download only if its text contains
# the `keyword`, by default the base name of `path`.
repositories:
  - id: 1
    url: https://github.com/dmlc/dgl
    conda: dgl_DS
    framework: torch2
    recipe: dgl
    commit: 8c3fc0d37439887215ea4626ac258b81d167ebfd
    packages: [dgl]
  - id: 2
    url: https://github.com/google-research/bert
    conda: bert_DS
    framework: tensorflow1
    recipe: bert
    downloads:
      - url: https://storage.googleapis.com/bert_models/2020_02_20/uncased_L-12_H-768_A-12.zip
        path: model/uncased_L-12_H-768_A-12
      - url: https://storage.googleapis.com/bert_models/2018_10_18/cased_L-12_H-768_A-12.zip
        path: model/cased_L-12_H-768_A-12
      - url: https://storage.googleapis.com/bert_models/2018_11_23/multi_cased_L-12_H-768_A-12.zip
        path: model/multi_cased_L-12_H-768_A-12
      - url: https://storage.googleapis.com/bert_models/2018_10_18/cased_L-24_H-1024_A-16.zip
        path: model/cased_L-24_H-1024_A-16
      - url: https://storage.googleapis.com/bert_models/2018_10_18/uncased_L-24_H-1024_A-16.zip
        path: model/uncased_L-24_H-1024_A-16
      - url: https://storage.googleapis.com/bert_models/2019_05_30/wwm_cased_L-24_H-1024_A-16.zip
        path: model/wwm_cased_L-24_H-1024_A-16
      - url: https://storage.googleapis.com/bert_models/2019_05_30/wwm_uncased_L-24_H-1024_A-16.zip
        path: model/wwm_uncased_L-24_H-1024_A-16
    commit: eedf5716ce1268e56f0a50264a88cafad334ac61
  - id: 3
    url: https://github.com/salesforce/lavis
    conda: lavis_DS
    framework: torch2
    recipe: lavis
    python_path: [.]
    pictures:
      [
        city.jpg,
        example.jpg,
        image.jpg,
        my.jpg,
        my_city.jpg,
        path_to_image.jpg,
        path_to_your_image.jpg,
        picture.jpg,
        self.jpg,
        test.jpg,
        your_image.jpg,
        image/example.jpg,
        data/cls.jpg,
        data/example.jpg,
        data/image.jpg,
        data/self.jpg,
        data/wait_for_check.jpg,
      ]
    commit: 7f00a0891b2890843f61c002a8e9532a40343648
  - id: 4
    url: https://github.com/deep-floyd/if
    conda: if_DS
    framework: torch2
    recipe: if
    python_path: [.]
    pictures: [example.jpg, image.jpg, rainbow_owl.png, data/pic.jpg]
    commit: ffc8163891682beaca0c5eb6b9077860a3bc6509
  - id: 5
    url: https://github.com/NVIDIA/vid2vid
    conda: V2V_DS
    framework: torch1
    recipe: vid2vid
    commit: 2e6d13755fc2e33200e7d4c0c44f2692d6ab0898
    survival_seconds: { bash: 4, python: 4 }
  - id: 6
    url: https://github.com/facebookresearch/esm
    conda: esm_DS
    framework: torch2
    recipe: esm
    python_path: [.]
    commit: 2b369911bb5b4b0dda914521b9475cad1656b2ac
  - id: 7
    url: https://github.com/mlfoundations/open_clip
    conda: OP_DS
    framework: torch2
    recipe: open_clip
    python_path: [src]
    pictures: [cat.jpg, cat.png, image.jpg, image/cat.png, usr/image/cat.jpg, usr/image/cat.png]
    commit: 91923dfc376afb9d44577a0c9bd0930389349438
  - id: 8
    url: https://github.com/thuml/Time-Series-Library
    conda: TSL_DS
    framework: torch2
    recipe: time-series-library
    commit: 51e80b6f76b7823fea2512d6d170b1b83b149d2d
  - id: 9
    url: https://github.com/xmu-xiaoma666/External-Attention-pytorch
    conda: EAP_DS
    framework: torch2
    recipe: external-attention
    python_path: [.]
    commit: 90e774ed4a2a734fe91dde6a4a737de0f0c54122
    packages: [fightingcv_attention]
  - id: 10
    url: https://github.com/eriklindernoren/PyTorch-GAN
    conda: PG_DS
    framework: torch2
    recipe: pytorch-gan
    commit: 36d3c77e5ff20ebe0aeefd322326a134a279b93e
  - id: 11
    url: https://github.com/huggingface/pytorch-image-models
    conda: PIM_DS
    framework: torch2
    recipe: pytorch-image-models
    python_path: [.]
    commit: c82598fc5eb8dd696bf55db112b7c3fda24f69b8
    survival_seconds: { python: 7 }
  - id: 13
    url: https://github.com/vinits5/learning3d
    conda: L3_DS
    framework: torch2
    recipe: learning3d
    python_path: [..]
    commit: becc4a0017488390d3f04e4bc2ce9efb368115c5
    packages: [learning3d]
  - id: 14
    url: https://github.com/microsoft/muzic
    conda: MZ2_DS
    framework: torch1
    recipe: muzic
    downloads:
      - url: http://hog.ee.columbia.edu/craffel/lmd/lmd_full.tar.gz
        path: musicbert/lmd_full.tar.gz
        keyword: lmd_full
    commit: 9d52ff30b209a19fe51606242797c51a1bf7d7c1
  - id: 15
    url: https://github.com/IDEA-Research/Grounded-Segment-Anything
    conda: GSA2_DS
    framework: torch2
    recipe: grounded-segment-anything
    python_path: [GroundingDINO, segment_anything]
    commit: d1c510118c0fdffb87bab3cd3dfe3e6b02a36f8b
    packages: [groundingdino, segment_anything]
